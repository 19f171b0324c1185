#include "server/engine/plan/replay.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client_runner.h"
#include "clients/cli/flags/gate_flags.h"
#include "clients/cli/flags/shared_flags.h"
#include "clients/cli/outputs/outcome.h"
#include "clients/cli/terminal/progress_line.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/reports/text/run/summary.h"
#include "server/workflows/shrink/replay_request.h"

namespace zooparity::cli {
namespace {

struct ReplayFlags {
  v1::Comparison request;
  Endpoint server;
  Outputs outputs;
  bool shrink = false;
};

std::string Origin(const RecordingHeader& header) {
  const v1::Finding& finding = header.finding();
  const std::string& model = header.comparison().model();
  return Printable(absl::StrCat("Recorded", model.empty() ? "" : " from " + model, " with seed ",
                                finding.seed(), " on ", header.side().backend(), " (",
                                RunsOn(header.side()), "): ", Name(finding.kind()), " at ",
                                finding.layer(), ", ", Name(finding.phase()), ".")) +
         "\n";
}

void WriteRefusal(const Outputs& outputs, const absl::Status& reason) {
  v1::Comparison asked;
  asked.set_case_name("the replay");
  outputs.WriteRefusal(SuiteOfOne(Gate().Judge(asked, reason)), /*as_json=*/false);
}

absl::StatusOr<v1::Shrunk> Shrink(const Session& session, const std::string& run_id) {
  const ProgressLine line;
  absl::StatusOr<v1::Shrunk> shrunk =
      session.client().Shrink(run_id, session.stop(), std::bind_front(&ProgressLine::Show, &line));
  return session.is_stopped() ? absl::AbortedError(kCommandStopped) : shrunk;
}

absl::StatusOr<Exit> RunReplay(ReplayFlags flags) {
  v1::Comparison& request = flags.request;
  RETURN_IF_ERROR(flags.outputs.Check(InputsOf(request)));
  ASSIGN_OR_RETURN(const StoredRecording stored, ReadReproducer(request.recording(), Files()));
  std::ostream& console = flags.outputs.Console();
  console << Origin(stored.header);
  const bool plants_its_own = !request.inject().empty();
  CompleteReplay(stored.header, request);
  if (!plants_its_own && !request.inject().empty())
    console << "That fault was planted, and is planted again. With --backend it would not be.\n";

  ASSIGN_OR_RETURN(const Session session, Session::Connect(flags.server));
  RunResult ran = ClientRunner(session).Run(request, /*request_id=*/"");
  RETURN_IF_ERROR(ran.run.status());
  if (flags.shrink && ran.run->verdict() == v1::VERDICT_FAIL) {
    ASSIGN_OR_RETURN(const v1::Shrunk shrunk, Shrink(session, ran.run->run_id()));
    console << "Shrunk in " << shrunk.runs() << " runs\n  from " << Describe(shrunk.before())
            << "\n  to   " << Describe(shrunk.after()) << "\n";
    ran = ResultOf(session.client(), session.client().Get(shrunk.run_id()));
    if (flags.outputs.reproducers.empty()) flags.outputs.reproducers = kDefaultReproducers;
  } else if (ran.run->verdict() == v1::VERDICT_PASS && request.backends().empty() &&
             !request.until_fail()) {
    console << "It passed this time. A race may need --until-fail.\n";
  }
  console << "\n";
  return Present(session.client(), ran, {.server = flags.server.address}, flags.outputs);
}

// One that ends without a report must not leave those of an earlier command.
absl::StatusOr<Exit> Replay(const ReplayFlags& flags) {
  const Outputs replaceable = flags.outputs.Sparing(InputsOf(flags.request));
  replaceable.RemoveEarlierReports();
  absl::StatusOr<Exit> exit = RunReplay(flags);
  if (!exit.ok()) WriteRefusal(replaceable, exit.status());
  return exit;
}

}  // namespace

void AddReplay(Command program) {
  const Command command =
      program.Add("replay", "Run the operation that a finding saved, on any side",
                  "Examples:\n  zooparity replay FILE --shrink\n  zooparity replay FILE --backend "
                  "onednn:isa=avx2 --backend cudnn");
  auto& flags = command.Runs<ReplayFlags>(Replay);
  v1::Comparison& request = flags.request;
  command.Text("file", *request.mutable_recording(), "FILE", "A reproducer").Required();
  command.Field("backend", request, "Once for each side [the one that it was recorded on]");
  command.Text("--implementation", *request.mutable_implementation(), "NAME",
               "As a sweep names it [the recorded one; with --backend, the library's choice]");
  command.Switch("--shrink", flags.shrink, "Find and save the smallest shape that still fails");
  for (const char* name : {"repeat", "until-fail", "stress"}) command.Field(name, request);
  command.Field("timeout", request, "Seconds until a side counts as hung [20]");
  command.Field("inject", request, "Plant a fault, as in compare");
  command.Field("seed", request, "Drives a planted fault [that of the recorded run]");
  for (const char* name : {"host-kind", "host", "each-host"}) command.Field(name, request);
  AddOutputFlags(command, flags.outputs);
  AddServerFlags(command, flags.server);
  command.OnBadArguments([](const absl::Status& error, const Command::Texts& arguments) {
    WriteRefusal(OutputsAmong(arguments), error);
  });
}

}  // namespace zooparity::cli
