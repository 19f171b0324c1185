#include "models/inputs/pack.h"

#include <iostream>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {
namespace {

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

}  // namespace

void AddPack(Command program) {
  const Command command = program.Add(
      "pack", "Make a .rec and its .idx from a folder or a list of images",
      "Examples:\n  zooparity pack photos/ photos.rec\n  zooparity pack train.lst train.rec --root "
      "images/");
  auto& options = command.Runs<PackOptions>(PackImages);
  const auto add_path = [&](const std::string& flag, std::filesystem::path& path,
                            const std::string& help) {
    return command.Text(
        flag, [&path](const std::string& text) { path = text; }, "PATH", help);
  };
  add_path("source", options.source, "A folder of images or of class folders, or a .lst")
      .Required();
  add_path("output", options.output, "The .rec to write").Required();
  add_path("--root", options.root, "Where a .lst's paths start [the .lst's folder]");
  command.Switch("--labels-from-names", options.labels_from_names,
                 "A folder's name is its label, not its place in sorted order");
  command.Switch("--skip-unreadable", options.skip_unreadable,
                 "Leave out a missing or damaged image, and go on");
  command.Switch("--overwrite", options.overwrite, "Replace an output that has other contents");
}

}  // namespace zooparity::cli
