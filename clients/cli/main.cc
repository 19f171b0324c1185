#include <grpc/support/log.h>

#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/endpoint.h"
#include "clients/cli/terminal/standard_output.h"

namespace zooparity::cli {
namespace {

constexpr const char* kPurpose =
    "Tells rounding from a bug when a CPU and a GPU disagree, and names the side, layer and phase.";

void AddCommands(Command program) {
  for (const auto add :
       {AddCompare, AddSuite,  AddBenchmark, AddReplay, AddSweep,      AddSelfTest, AddUp,
        AddServe,   AddToken,  AddAgent,     AddHosts,  AddBackends,   AddModels,   AddPack,
        AddRuns,    AddSuites, AddRender,    AddDoctor, AddCompletion, AddJudge})
    add(program);
}

Exit Complain(const absl::Status& error) {
  WarnOf(error);
  return ExitOf(error);
}

Exit Main(int argc, char** argv) {
  StandardOutput output;
  // gRPC logs, at length, errors that it also returns.
  if (Environment("GRPC_VERBOSITY").empty())
    gpr_set_log_function([](gpr_log_func_args* /*entry*/) {});
  const absl::StatusOr<Exit> result = Command::RunProgram(kPurpose, AddCommands, argc, argv);
  const Exit exit = result.ok() ? *result : Complain(result.status());
  // A fault stays a fault, even if its report is lost.
  return output.Finish() || exit != Exit::kPass ? exit : Exit::kNoVerdict;
}

}  // namespace
}  // namespace zooparity::cli

int main(int argc, char** argv) {
  try {
    return static_cast<int>(zooparity::cli::Main(argc, argv));
  } catch (const std::exception& error) {
    return static_cast<int>(zooparity::cli::Complain(absl::InternalError(error.what())));
  }
}
