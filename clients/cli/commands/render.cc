#include <iostream>

#include "clients/cli/commands/commands.h"
#include "core/base/status_macros.h"
#include "server/rpc/rendering.h"
#include "server/workflows/gate/result_files.h"

namespace zooparity::cli {
namespace {

struct RenderFlags {
  std::string path;
  bool html = false;
};

absl::StatusOr<Exit> RenderFile(const RenderFlags& flags) {
  ASSIGN_OR_RETURN(v1::Report report, ReadReport(flags.path));
  ASSIGN_OR_RETURN(const std::string text, Render(std::move(report), flags.html, {}));
  std::cout << text;
  return Exit::kPass;
}

}  // namespace

void AddRender(Command program) {
  const Command command = program.Add("render", "Print the summary or the page of a saved report",
                                      "It exits with 0 whatever the report's verdict.");
  auto& flags = command.Runs<RenderFlags>(RenderFile);
  command.Text("report", flags.path, "FILE", "A report that --json wrote").Required();
  command.Switch("--html", flags.html, "Print the page instead of the summary");
}

}  // namespace zooparity::cli
