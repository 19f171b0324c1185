#include <google/protobuf/util/time_util.h>

#include <iostream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/flags/shared_flags.h"
#include "clients/cli/terminal/progress_line.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/reports/common/cases.h"
#include "server/reports/common/table.h"
#include "server/reports/text/suite_text.h"
#include "server/workflows/suite/suite_report.h"

namespace zooparity::cli {
namespace {

struct SuitesFlags {
  Endpoint server = {kDefaultAddress};
  std::string suite_id;
  Outputs outputs;
};

struct ListSuitesFlags {
  Endpoint server = {kDefaultAddress};
  std::string name;
  std::string outcome;
  std::map<std::string, std::string> labels;
  int limit = 20;
};

std::string StateOf(const v1::SuiteRun& suite) {
  if (!suite.has_ended()) return absl::StrCat(suite.ended_cases(), " of ", suite.cases(), " ended");
  return WordFor(suite.outcome()) + (suite.state() == v1::RUN_STATE_CANCELLED ? ", cancelled" : "");
}

Row RowOf(const v1::SuiteRun& suite) {
  google::protobuf::Timestamp submitted = suite.submitted();
  submitted.clear_nanos();
  return {suite.suite_id(),
          google::protobuf::util::TimeUtil::ToString(submitted),
          StateOf(suite),
          suite.name(),
          absl::StrCat(suite.cases()),
          absl::StrJoin(std::map(suite.labels().begin(), suite.labels().end()), " ",
                        absl::PairFormatter("="))};
}

absl::StatusOr<Exit> ListSuites(const ListSuitesFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  v1::ListSuitesRequest request;
  request.set_name(Printable(flags.name));
  const std::string word = absl::AsciiStrToUpper(absl::StrReplaceAll(flags.outcome, {{"-", "_"}}));
  if (v1::Outcome outcome{}; v1::Outcome_Parse("OUTCOME_" + word, &outcome))
    request.set_outcome(outcome);
  request.mutable_labels()->insert(flags.labels.begin(), flags.labels.end());
  request.set_page_size(flags.limit);
  std::vector<Row> rows = {{"suite", "submitted", "state", "name", "cases", "labels"}};
  do {
    ASSIGN_OR_RETURN(const v1::ListSuitesResponse page, client.ListSuites(request));
    for (const v1::SuiteRun& suite : page.suites()) rows.push_back(RowOf(suite));
    request.set_page_size(request.page_size() - page.suites_size());
    request.set_page_token(page.next_page_token());
  } while (request.page_size() > 0 && !request.page_token().empty());
  std::cout << Tabulate(rows);
  return Exit::kPass;
}

absl::StatusOr<v1::SuiteEvent> Fetch(const SuitesFlags& flags, bool wait) {
  RETURN_IF_ERROR(flags.outputs.Check());
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  if (!wait) return client.GetSuite(Printable(flags.suite_id));
  const ProgressLine line;
  return client.WatchSuite(Printable(flags.suite_id), [&](const v1::SuiteEvent& event) {
    if (!event.has_suite()) return;
    v1::Progress progress = event.suite().progress();
    progress.set_activity(absl::StrCat(StateOf(event.suite()), "; ", progress.activity()));
    line.Show(progress);
  });
}

absl::StatusOr<Exit> Show(const SuitesFlags& flags, bool wait) {
  // A job that is killed while it waits must not publish the files of an earlier one.
  if (flags.outputs.CanBeRewritten()) {
    const absl::Status stopped =
        absl::AbortedError("the command was stopped before the suite ended");
    flags.outputs.WriteRefusal(UnbegunSuite("suite", stopped), /*as_json=*/true);
  }
  const absl::StatusOr<v1::SuiteEvent> last = Fetch(flags, wait);
  if (!last.ok()) {
    flags.outputs.WriteRefusal(UnbegunSuite("suite", last.status()), /*as_json=*/true);
    return last.status();
  }
  const v1::SuiteReport& report = last->result().report();
  flags.outputs.Console() << DescribeSuite(report);
  bool delivered = flags.outputs.WriteJson(report);
  delivered &= flags.outputs.WriteSummaries(report, /*against=*/nullptr);
  return ExitOf(report.outcome(), delivered);
}

absl::StatusOr<Exit> ShowSuite(const SuitesFlags& flags) { return Show(flags, /*wait=*/false); }

absl::StatusOr<Exit> WatchSuite(const SuitesFlags& flags) { return Show(flags, /*wait=*/true); }

absl::StatusOr<Exit> CancelSuite(const SuitesFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::SuiteRun suite, client.CancelSuite(Printable(flags.suite_id)));
  std::cout << "suite " << suite.suite_id() << ": " << StateOf(suite) << "\n";
  return Exit::kPass;
}

}  // namespace

void AddSuites(Command program) {
  const Command suites =
      program.AddFamily("suites", "List, show, watch or cancel the suites of a service");
  const Command list = suites.Add("list", "The latest suites");
  auto& listed = list.Runs<ListSuitesFlags>(ListSuites);
  list.Count(
      "--limit", [&listed](int limit) { listed.limit = limit; }, "How many [20]");
  list.Text("--name", listed.name, "NAME", "Only those of this name");
  list.Choice("--outcome", listed.outcome,
              {"pass", "tolerated", "no-verdict", "refused", "over-budget", "fail"},
              "pass, tolerated, no-verdict, refused, over-budget or fail");
  list.Labels(listed.labels, "Only those with this label; may be repeated");
  AddServerFlags(list, listed.server);

  for (const auto& [name, help, run] :
       {std::tuple("show", "Print a suite's result, and exit as suite would", &ShowSuite),
        std::tuple("watch", "Wait for a suite to end, then show it", &WatchSuite),
        std::tuple("cancel", "Stop a suite", &CancelSuite)}) {
    const Command command = suites.Add(name, help);
    auto& flags = command.Runs<SuitesFlags>(run);
    command.Text("suite", flags.suite_id, "ID", "As `suites list` shows it").Required();
    if (run != CancelSuite) AddSummaryFlags(command, flags.outputs);
    AddServerFlags(command, flags.server);
  }
}

}  // namespace zooparity::cli
