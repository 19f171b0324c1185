#include "server/metrics/exposition.h"

#include <prometheus/text_serializer.h>
#include <xxhash.h>

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace zooparity {
namespace {

std::string Shortened(const std::string& value) {
  constexpr size_t kLongest = 256, kDigestLength = 17;
  if (value.size() <= kLongest) return value;
  size_t length = kLongest - kDigestLength;
  // Half a character would fail the whole scrape.
  while ((value[length] & 0xC0) == 0x80) --length;
  return absl::StrFormat("%s~%016x", value.substr(0, length),
                         XXH3_64bits(value.data(), value.size()));
}

std::string Serialize(const prometheus::MetricFamily& family) {
  return prometheus::TextSerializer().Serialize({family});
}

std::string HeaderOf(const Metric& metric) {
  const bool counts = std::string_view(metric.name).ends_with("_total");
  return Serialize({metric.name, metric.help,
                    counts ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge});
}

}  // namespace

void Exposition::Add(const Metric& metric, const Labels& labels, double value) {
  prometheus::MetricFamily family{.name = metric.name, .type = prometheus::MetricType::Gauge};
  prometheus::ClientMetric& series = family.metric.emplace_back();
  for (const auto& [name, text] : labels) {
    if (!text.empty()) series.label.push_back({name, Shortened(text)});
  }
  series.gauge.value = value;
  // Without the line that gives the type.
  const std::string text = Serialize(family);
  lines_[&metric].append(text, text.find('\n') + 1);
  ++series_;
}

std::string Exposition::Join(const std::vector<const Exposition*>& parts) {
  std::map<std::string_view, const Metric*> metrics;
  for (const Exposition* part : parts) {
    for (const auto& [metric, lines] : part->lines_) metrics[metric->name] = metric;
  }
  std::string text;
  for (const auto& [name, metric] : metrics) {
    text += HeaderOf(*metric);
    for (const Exposition* part : parts) {
      if (const auto found = part->lines_.find(metric); found != part->lines_.end())
        text += found->second;
    }
  }
  return text;
}

}  // namespace zooparity
