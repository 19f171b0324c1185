#include <iostream>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {

absl::StatusOr<Exit> PackImages(const PackOptions& options) {
  ASSIGN_OR_RETURN(const PackSummary summary, Pack(options));
  for (const std::string& skipped : summary.skipped)
    std::cerr << "left out " << Printable(skipped) << "\n";
  std::cout << absl::StrFormat(
      "packed %d images of %d classes (labels up to %d) into %s (%.1f MB) and %s\n",
      summary.records, summary.classes, summary.largest_label, Printable(options.output.string()),
      static_cast<double>(summary.bytes) / 1e6, Printable(summary.index.string()));
  if (summary.loose_images > 0) {
    std::cout << absl::StrFormat("the images in no class folder (%d) have the label %d\n",
                                 summary.loose_images, summary.loose_label);
  }
  if (!summary.skipped.empty())
    std::cout << "left out: " << summary.skipped.size() << ", named on standard error\n";
  return Exit::kPass;
}

}  // namespace zooparity::cli
