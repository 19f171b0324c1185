#include "server/web/pages/history_chart.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "server/reports/common/table.h"

namespace zooparity {
namespace {

std::string Percent(double share) { return absl::StrFormat("%.2f%%", 100 * share); }

}  // namespace

View ChartOf(const std::vector<RunFigures>& runs, size_t rule) {
  constexpr int kMostTicks = 5;
  // By side, and then by run.
  std::map<int, std::map<int, double>> lines;
  double least = INFINITY, most = 0;
  for (int run = 0; run < std::ssize(runs); ++run) {
    for (const auto& [side, value] : runs[run][rule]) {
      if (value <= 0 || !std::isfinite(value)) continue;
      lines[side][run] = value;
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  if (lines.empty()) return nullptr;
  const int bottom = static_cast<int>(std::floor(std::log10(least)));
  const int decades = static_cast<int>(std::floor(std::log10(most))) + 1 - bottom;
  const int stride = (decades + kMostTicks - 1) / kMostTicks;
  const int span = (decades + stride - 1) / stride * stride;
  const auto x = [&](int run) { return Percent((run + 0.5) / static_cast<double>(runs.size())); };
  const auto y = [&](double exponent) { return Percent(1 - (exponent - bottom) / span); };

  View chart = {{"name", kDriftRules[rule].name}};
  for (int exponent = bottom; exponent <= bottom + span; exponent += stride) {
    chart["ticks"].push_back(
        {{"y", y(exponent)}, {"text", exponent == 0 ? "1" : absl::StrFormat("1e%d", exponent)}});
  }
  for (const auto& [side, values] : lines) {
    View line = {{"index", side}};
    for (const auto& [run, value] : values) {
      const int from = values.contains(run - 1) ? run - 1 : run;
      line["points"].push_back({{"x", x(run)},
                                {"y", y(std::log10(value))},
                                {"from_x", x(from)},
                                {"from_y", y(std::log10(values.at(from)))},
                                {"text", Scientific(value)}});
    }
    chart["lines"].push_back(std::move(line));
  }
  return chart;
}

}  // namespace zooparity
