#include "server/reports/text/run/explanation_text.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "server/reports/common/table.h"

namespace zooparity {
namespace {

constexpr size_t kMostLayers = 3;

std::string Label(const v1::Contrast& contrast) {
  return absl::StrCat(contrast.kind() == v1::CONTRAST_KIND_SWITCHED ? "what if: " : "",
                      contrast.backend(), " from ",
                      contrast.kind() == v1::CONTRAST_KIND_FP64 ? "fp64" : contrast.against());
}

std::string Distances(const v1::Report& report, int step) {
  const bool training = report.comparison().mode() == v1::MODE_TRAINING;
  // A framework's trace states no batch, and its outputs need not be classes.
  const bool has_classes = report.comparison().batch() > 0;
  std::vector<Row> rows = {{absl::StrCat("step ", step), "logits", "gradients", "ReLUs flipped",
                            "maxima flipped", "predictions changed"}};
  for (const v1::Contrast& contrast : report.explanation().contrasts()) {
    if (contrast.step() != step) continue;
    rows.push_back({Label(contrast), Scientific(contrast.logits_relative_l2()),
                    training || contrast.gradients_relative_l2() > 0
                        ? Scientific(contrast.gradients_relative_l2())
                        : "-",
                    Grouped(contrast.flipped_relus()), Grouped(contrast.flipped_maxima()),
                    has_classes ? absl::StrCat(contrast.changed_predictions(), " of ",
                                               report.comparison().batch())
                                : "-"});
  }
  return "\n" + Tabulate(rows);
}

// The layers where flips make the gradients part the most.
std::string Jumps(const v1::Contrast& contrast) {
  const std::string pair = Printable(absl::StrCat(contrast.backend(), " and ", contrast.against()));
  if (contrast.flips().empty())
    return absl::StrCat(pair, " chose alike at every ReLU and every maximum.\n");
  std::vector<v1::Flips> layers(contrast.flips().begin(), contrast.flips().end());
  std::ranges::stable_sort(layers, std::greater(), [](const v1::Flips& flips) {
    return flips.gradient_out() > 0 ? flips.gradient_out() / flips.gradient_in() : 0;
  });
  layers.resize(std::min(layers.size(), kMostLayers));
  std::vector<Row> rows = {
      {"layer", "flipped", "from a tie / RMS", "gradient's divergence", "of it at the flips"}};
  for (const v1::Flips& flips : layers) {
    const bool has_gradient = flips.gradient_out() > 0;
    rows.push_back({flips.layer(),
                    absl::StrCat(Grouped(flips.flipped()), " of ", Grouped(flips.choices())),
                    Scientific(flips.margin()),
                    has_gradient ? absl::StrCat(Scientific(flips.gradient_in()), " -> ",
                                                Scientific(flips.gradient_out()))
                                 : "-",
                    has_gradient ? absl::StrFormat("%.0f%%", 100 * flips.share()) : "-"});
  }
  return absl::StrCat(pair, " chose differently in ", contrast.flips_size(),
                      contrast.flips_size() == 1 ? " layer" : " layers",
                      ". A flip reroutes a whole gradient:\n", Tabulate(rows, "  "));
}

}  // namespace

std::string DescribeExplanation(const v1::Report& report) {
  if (!report.has_explanation()) return "";
  const auto& contrasts = report.explanation().contrasts();
  std::string text;
  if (!contrasts.empty()) {
    text = "\nWhere the difference comes from (relative L2):";
    for (const int step : std::set{0, contrasts.rbegin()->step()}) {
      text += Distances(report, step);
      for (const v1::Contrast& contrast : contrasts) {
        if (contrast.step() == step && contrast.kind() == v1::CONTRAST_KIND_SIDES)
          text += Jumps(contrast);
      }
    }
  }
  for (const std::string& gap : report.explanation().gaps())
    absl::StrAppend(&text, "Not tried: ", Printable(gap), "\n");
  return text;
}

}  // namespace zooparity
