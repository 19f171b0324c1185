#include "server/reports/text/run/observation_text.h"

#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "server/reports/common/table.h"

namespace zooparity {

std::vector<std::string> ObservationLines(const v1::Report& report) {
  struct Kernel {
    int results = 0;
    const v1::Finding* worst = nullptr;
  };
  std::map<std::tuple<int, std::string, v1::Phase, std::string>, Kernel> kernels;
  for (const v1::Finding& each : report.observations()) {
    Kernel& kernel = kernels[{each.side(), each.op(), each.phase(), each.implementation()}];
    if (kernel.results++ == 0 || each.relative_error() > kernel.worst->relative_error())
      kernel.worst = &each;
  }
  std::vector<std::string> lines;
  lines.reserve(kernels.size());
  for (const auto& [key, kernel] : kernels) {
    const v1::Finding& worst = *kernel.worst;
    lines.push_back(Printable(absl::StrCat(
        worst.layer(), ", ", Name(worst.phase()), ", on ", report.sides(worst.side()).backend(),
        " (", worst.implementation(), "): a sum was rounded early, for an error of ",
        Scientific(worst.relative_error()),
        kernel.results > 1 ? absl::StrCat("; the worst of ", kernel.results, " results") : "")));
  }
  return lines;
}

std::string DescribeObservations(const v1::Report& report) {
  if (report.observations().empty()) return "";
  return absl::StrCat("\nObservations, which fail a run only with --strict-sums:\n  ",
                      absl::StrJoin(ObservationLines(report), "\n  "), "\n");
}

}  // namespace zooparity
