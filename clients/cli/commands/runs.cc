#include <google/protobuf/util/time_util.h>

#include <iostream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client_runner.h"
#include "clients/cli/flags/shared_flags.h"
#include "clients/cli/outputs/outcome.h"
#include "core/base/files.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/reports/common/table.h"
#include "server/reports/text/diff_text.h"
#include "server/workflows/diff/diff.h"
#include "server/workflows/gate/result_files.h"

namespace zooparity::cli {
namespace {

struct RunsFlags {
  Endpoint server = {kDefaultAddress};
  std::string run_id;
  Outputs outputs;
};

struct ListRunsFlags {
  Endpoint server = {kDefaultAddress};
  v1::ListRunsRequest filter;
  std::string gate;
  std::map<std::string, std::string> labels;
  int limit = 20;
};

struct DiffRunsFlags {
  Endpoint server = {kDefaultAddress};
  // Each is a run's id, or a file that --json wrote.
  std::string before;
  std::string after;
};

// The verdict, unless the gate makes something else of it.
std::string StateOf(const v1::Run& run) {
  const bool is_overruled = run.verdict() == v1::VERDICT_FAIL && run.gate() != v1::GATE_FAILED &&
                            run.gate() != v1::GATE_UNSPECIFIED;
  return is_overruled ? Name(run.gate()) : OutcomeName(run);
}

Row RowOf(const v1::Run& run) {
  google::protobuf::Timestamp submitted = run.submitted();
  submitted.clear_nanos();
  const v1::Comparison& request = run.comparison();
  return {run.run_id(),
          google::protobuf::util::TimeUtil::ToString(submitted),
          StateOf(run),
          request.has_cut() || IsOneOperation(request) ? "(replay)" : request.model(),
          absl::StrCat(request.seed()),
          absl::StrJoin(request.backends(), " "),
          request.suite(),
          absl::StrJoin(std::map(request.labels().begin(), request.labels().end()), " ",
                        absl::PairFormatter("="))};
}

absl::StatusOr<Exit> Show(const RunsFlags& flags, bool wait) {
  RETURN_IF_ERROR(flags.outputs.Check());
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  const std::string run_id = Printable(flags.run_id);
  ASSIGN_OR_RETURN(const v1::Run run, wait ? AwaitEnd(client, run_id) : client.Get(run_id));
  return Present(client, ResultOf(client, run), {.server = flags.server.address}, flags.outputs);
}

bool IsPath(const std::string& id_or_path) {
  return id_or_path.find_first_of("./") != std::string::npos || Files().Exists(id_or_path);
}

absl::StatusOr<v1::Report> FetchReport(const Endpoint& server, const std::string& id_or_path) {
  if (IsPath(id_or_path)) return ReadReport(id_or_path);
  ASSIGN_OR_RETURN(const Client client, Client::Connect(server));
  return ResultOf(client, client.Get(Printable(id_or_path))).report;
}

absl::StatusOr<Exit> ListRuns(const ListRunsFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  std::vector<Row> rows = {
      {"run", "submitted", "state", "model", "seed", "sides", "suite", "labels"}};
  v1::ListRunsRequest request = flags.filter;
  request.set_model(Printable(request.model()));
  const auto as_named = [](const std::string& word) {
    return absl::StrReplaceAll(word, {{"-", "_"}});
  };
  request.set_verdict(as_named(request.verdict()));
  if (v1::Gate gate{}; v1::Gate_Parse("GATE_" + absl::AsciiStrToUpper(as_named(flags.gate)), &gate))
    request.set_gate(gate);
  request.set_suite(Printable(request.suite()));
  request.mutable_labels()->insert(flags.labels.begin(), flags.labels.end());
  request.set_page_size(flags.limit);
  do {
    ASSIGN_OR_RETURN(const v1::ListRunsResponse page, client.ListRuns(request));
    for (const v1::Run& run : page.runs()) rows.push_back(RowOf(run));
    request.set_page_size(request.page_size() - page.runs_size());
    request.set_page_token(page.next_page_token());
  } while (request.page_size() > 0 && !request.page_token().empty());
  std::cout << Tabulate(rows);
  return Exit::kPass;
}

absl::StatusOr<Exit> ShowRun(const RunsFlags& flags) { return Show(flags, /*wait=*/false); }

absl::StatusOr<Exit> WatchRun(const RunsFlags& flags) { return Show(flags, /*wait=*/true); }

absl::StatusOr<Exit> CancelRun(const RunsFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::Run run, client.Cancel(Printable(flags.run_id)));
  std::cout << "run " << run.run_id() << ": " << StateOf(run) << "\n";
  return Exit::kPass;
}

absl::StatusOr<Exit> DiffRuns(const DiffRunsFlags& flags) {
  if (!IsPath(flags.before) && !IsPath(flags.after)) {
    ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
    ASSIGN_OR_RETURN(const v1::DiffRunsResponse diff,
                     client.DiffRuns(Printable(flags.before), Printable(flags.after)));
    std::cout << DescribeDiff(diff.diff());
    return Exit::kPass;
  }
  // A file needs no server.
  ASSIGN_OR_RETURN(const v1::Report before, FetchReport(flags.server, flags.before));
  ASSIGN_OR_RETURN(const v1::Report after, FetchReport(flags.server, flags.after));
  std::cout << DescribeDiff(DiffOf(before, after));
  return Exit::kPass;
}

}  // namespace

void AddRuns(Command program) {
  const Command runs =
      program.AddFamily("runs", "List, show, watch, cancel or compare the runs of a service");
  const Command list = runs.Add("list", "The latest runs");
  auto& listed = list.Runs<ListRunsFlags>(ListRuns);
  list.Count(
      "--limit", [&listed](int limit) { listed.limit = limit; }, "How many [20]");
  list.Text("--model", *listed.filter.mutable_model(), "NAME",
            "Only those of this model, or of a file of this name");
  list.Choice("--verdict", *listed.filter.mutable_verdict(),
              {"pass", "over-budget", "fail", "inconclusive", "refused", "cancelled"},
              "pass, over-budget, fail, inconclusive, refused or cancelled");
  list.Choice("--gate", listed.gate, {"passed", "tolerated", "over-budget", "failed", "no-verdict"},
              "passed, tolerated, over-budget, failed or no-verdict");
  list.Text("--suite", *listed.filter.mutable_suite(), "NAME", "Only those of this suite");
  list.Labels(listed.labels, "Only those with this label; may be repeated");
  AddServerFlags(list, listed.server);

  const Command diff = runs.Add("diff", "What changed from one run to another");
  auto& pair = diff.Runs<DiffRunsFlags>(DiffRuns);
  diff.Text("from", pair.before, "ID|FILE", "A run, or a report that --json wrote").Required();
  diff.Text("to", pair.after, "ID|FILE", "Another").Required();
  AddServerFlags(diff, pair.server);

  for (const auto& [name, help, run] :
       {std::tuple("show", "Print a run's result, and exit as compare would", &ShowRun),
        std::tuple("watch", "Wait for a run to end, then show it", &WatchRun),
        std::tuple("cancel", "Stop a run", &CancelRun)}) {
    const Command command = runs.Add(name, help);
    auto& flags = command.Runs<RunsFlags>(run);
    command.Text("run", flags.run_id, "ID", "As `runs list` shows it").Required();
    if (run != CancelRun) AddOutputFlags(command, flags.outputs);
    AddServerFlags(command, flags.server);
  }
}

}  // namespace zooparity::cli
