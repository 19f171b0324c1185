#include "server/workflows/selftest/selftest.h"

#include <iostream>

#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client_runner.h"
#include "clients/cli/flags/shared_flags.h"
#include "clients/cli/outputs/outcome.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/reports/text/run/summary.h"
#include "server/reports/text/selftest_text.h"

namespace zooparity::cli {
namespace {

struct SelfTestFlags {
  v1::Comparison request;
  Endpoint server;
};

absl::StatusOr<Exit> RunSelfTest(const SelfTestFlags& flags) {
  ASSIGN_OR_RETURN(const Session session, Session::Connect(flags.server));
  ClientRunner runner(session);
  const auto on_healthy = [](const v1::Report& healthy) {
    std::cout << "With nothing planted, " << Printable(healthy.reason()) << ".\n";
  };
  const auto on_side = [](const v1::SelfTestSide& tested) {
    std::cout << DescribeSelfTest(tested) << std::flush;
  };
  const auto draw = std::bind_front(&Client::DrawRandomStreams, session.client());
  ASSIGN_OR_RETURN(const SelfTestResult result,
                   SelfTest(runner, flags.request, {draw, on_healthy, on_side}));
  if (!result.report)
    return Present(session.client(), result.healthy, {.server = flags.server.address}, {});
  std::cout << "\n"
            << VerdictWord(result.report->verdict()) << ": " << result.report->reason() << "\n";
  return ExitOf(result.report->verdict(), /*delivered=*/true);
}

}  // namespace

void AddSelfTest(Command program) {
  const Command command =
      program.Add("selftest", "Plant every kind of fault on each side, and show what is caught");
  auto& flags = command.Runs<SelfTestFlags>(RunSelfTest);
  command.Field("backend", flags.request, "Once for each side; one is enough [onednn, cudnn]");
  command.Field("seed", flags.request, "Drives the inputs and the faults [1]");
  AddServerFlags(command, flags.server);
}

}  // namespace zooparity::cli
