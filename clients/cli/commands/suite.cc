#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client_runner.h"
#include "clients/cli/connection/suite_submission.h"
#include "clients/cli/flags/gate_flags.h"
#include "clients/cli/outputs/paced_writer.h"
#include "clients/cli/outputs/pushgateway.h"
#include "core/base/clock.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/reports/text/run/summary.h"
#include "server/reports/text/suite_text.h"
#include "server/workflows/gate/result_files.h"
#include "server/workflows/suite/suite_report.h"

namespace zooparity::cli {
namespace {

constexpr const char* kFooter =
    R"(The file lists models, sides and seeds, and may set any flag of compare:
  name: nightly
  sides: [onednn, cudnn]
  seeds: [1, 2]
  batch: 4
  models: [resnet18_v1, nets/mine.onnx]

Exit codes: 0 pass, 1 a fault or an overspent budget, 2 bad request or input, 3 no verdict.)";

struct SuiteFlags : GateFlags {
  // Empty for the benchmark.
  std::string file;
  std::vector<std::string> only;
  v1::Comparison overrides;
  // A folder for each run's HTML and JSON.
  std::string reports;
  // Another machine's result of the benchmark.
  std::string against;
  std::string baseline_branch;
};

// Where each case's own report and gauges go.
std::vector<Outputs> OutputsOfCases(const SuiteFlags& flags, const v1::Suite& suite) {
  constexpr size_t kLongestName = 100;
  std::vector<Outputs> outputs;
  std::map<std::string, int> uses;
  for (const v1::Comparison& request : suite.cases()) {
    Outputs& files = outputs.emplace_back(Outputs{.pushgateway = flags.outputs.pushgateway});
    if (flags.reports.empty()) continue;
    std::string name = request.case_name().substr(0, kLongestName);
    std::ranges::replace_if(
        name, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
    absl::StrAppend(&name, "-seed-", request.seed());
    if (const int use = ++uses[absl::AsciiStrToLower(name)]; use > 1)
      absl::StrAppend(&name, "-", use);
    const std::string stem = std::filesystem::path(flags.reports) / name;
    files.json = stem + ".json";
    files.html = stem + ".html";
  }
  return outputs;
}

// Prints a suite's cases as they end, and keeps its files up to date.
class SuitePrinter {
 public:
  SuitePrinter(const SuiteFlags& flags, const v1::RunSuiteRequest& request,
               std::vector<Outputs> of_cases, const v1::SuiteReport* against)
      : flags_(flags), request_(request), of_cases_(std::move(of_cases)), against_(against) {}

  Exit Run(const Session& session) {
    // A job that is killed leaves what it had, and never the files of an earlier one.
    std::optional<PacedWriter> writer;
    if (flags_.outputs.CanBeRewritten()) {
      Write(Snapshot());
      writer.emplace([&] { Write(Snapshot()); });
    }
    SubmitSuite(session, request_, !flags_.no_upload, [&](const v1::EndedCase& ended) {
      {
        const std::lock_guard lock(mutex_);
        ended_.push_back(ended);
      }
      if (writer) writer->Request();
      Show(ended);
      SaveFiles(session.client(), ended);
    });
    writer.reset();
    const v1::SuiteReport report = Snapshot();
    delivered_ &= Write(report);
    PrintConclusion(report);
    return ExitOf(report.outcome(), delivered_);
  }

 private:
  v1::SuiteReport Snapshot() {
    const std::lock_guard lock(mutex_);
    return ReportOfSuite(request_.suite(), ended_, kSuiteStopped, started_, Now());
  }

  bool Write(const v1::SuiteReport& report) const {
    const bool delivered = flags_.outputs.WriteJson(report);
    return flags_.outputs.WriteSummaries(report, against_) && delivered;
  }

  void Show(const v1::EndedCase& ended) {
    if (ended.skipped()) return;
    console_ << AnnounceCase(ended.result());
    const v1::Report& report = ended.result().report();
    const v1::Side* const missing = MissingSide(report);
    // In a fleet, the next host may have it.
    if (missing != nullptr && report.hosts().empty() && advised_.insert(missing->backend()).second)
      console_ << Advice(report);
    console_ << std::flush;
  }

  void SaveFiles(const Client& client, const v1::EndedCase& ended) {
    const v1::CaseResult& result = ended.result();
    const absl::Status without_run = result.outcome() == v1::OUTCOME_REFUSED
                                         ? absl::InvalidArgumentError(result.reason())
                                         : absl::AbortedError(result.reason());
    const absl::StatusOr<v1::Run> run =
        result.run_id().empty() ? without_run : client.Get(result.run_id());
    if (!result.has_report()) {
      delivered_ &=
          flags_.outputs.WriteRunWithoutReport(request_.suite().cases(ended.index()), run);
      return;
    }
    if (run.ok()) tracked_ = run->tracked();
    const Outputs& files = of_cases_[ended.index()];
    const bool has_files = !files.json.empty() || !files.pushgateway.empty();
    const bool failed = result.outcome() == v1::OUTCOME_FAIL;
    if (!has_files && !failed) return;
    const absl::StatusOr<v1::Report> report = ResultOf(client, run).report;
    delivered_ &= WarnOf(report.status()) && files.WriteRun(*run, *report, flags_.server.address);
    if (report.ok() && failed) flags_.outputs.SaveReproducers(client, *run, *report);
  }

  void PrintConclusion(const v1::SuiteReport& report) const {
    if (flags_.file.empty()) {
      console_ << "\n"
               << Tabulate(ResultRows(report, against_)) << "\n"
               << Tabulate(MachineRows(report, against_));
    }
    console_ << "\n";
    for (const std::string& note : NotesOn(report)) console_ << note << "\n";
    if (tracked_ && (!flags_.server.address.empty() || !flags_.outputs.pushgateway.empty())) {
      console_ << (*tracked_ ? "The runs feed the suite's trends and alerts.\n"
                             : "The runs count as ad hoc: trends and alerts take the label branch "
                               "of a main branch, and no pull_request.\n");
    }
    console_ << Headline(report) << "\n";
  }

  const SuiteFlags& flags_;
  const v1::RunSuiteRequest& request_;
  const std::vector<Outputs> of_cases_;
  const v1::SuiteReport* const against_;
  std::ostream& console_ = flags_.outputs.Console();
  const google::protobuf::Timestamp started_ = Now();
  // Guards `ended_`, which the writer's thread reads.
  std::mutex mutex_;
  std::vector<v1::EndedCase> ended_;
  // The sides that could not start.
  std::set<std::string> advised_;
  bool delivered_ = true;
  // Of the last run that had a report.
  std::optional<bool> tracked_;
};

// An error means that no case was begun.
absl::StatusOr<Exit> Submit(const SuiteFlags& flags, v1::Suite suite,
                            const std::vector<std::string>& inputs) {
  std::vector<Outputs> of_cases = OutputsOfCases(flags, suite);
  for (const Outputs& files : of_cases)
    files.Sparing({flags.baseline, flags.against}).RemoveEarlierReports();

  std::optional<v1::SuiteReport> against;
  if (!flags.against.empty()) {
    ASSIGN_OR_RETURN(against, ReadSuiteReport(flags.against));
    if (!IsResultOfBenchmark(*against))
      return Refusal(flags.against, ": is no result of the benchmark ", suite.name(),
                     ", so its figures cannot be compared");
  }
  // The folder is made before the outputs are checked, since they may lie in it.
  if (std::error_code error;
      !flags.reports.empty() && !std::filesystem::create_directories(flags.reports, error) && error)
    return Refusal("cannot write ", flags.reports, ": ", error.message());
  ASSIGN_OR_RETURN(Gate gate, flags.OpenGate(inputs));
  v1::RunSuiteRequest request;
  *request.mutable_suite() = std::move(suite);
  if (gate.baseline) *request.mutable_baseline_report() = *std::move(gate.baseline);
  if (!flags.baseline_branch.empty()) request.set_baseline_branch(Printable(flags.baseline_branch));
  request.set_fail_on_new(gate.fail_on_new);
  request.set_request_id(flags.request_id);
  request.set_server(Printable(flags.server.address));
  ASSIGN_OR_RETURN(const Session session, Session::Connect(flags.server));
  return SuitePrinter(flags, request, std::move(of_cases), against ? &*against : nullptr)
      .Run(session);
}

// Or the gauges of a suite that did not begin would go on showing its last pass.
void AnnounceRefusal(const SuiteFlags& flags, const v1::Suite& suite, const absl::Status& refusal) {
  if (!IsRefusal(refusal)) return;
  if (CheckPushgatewayUrl(flags.outputs.pushgateway).ok()) {
    for (const v1::Comparison& request : suite.cases())
      flags.outputs.WriteRunWithoutReport(request, refusal);
  }
  if (flags.server.address.empty()) return;
  const absl::StatusOr<Client> client = Client::Connect(flags.server);
  if (!client.ok()) return;
  for (const v1::Comparison& request : suite.cases())
    client->Refuse(request, Printable(refusal.message()));
}

// The file is read here, since its cases say which files to upload.
absl::StatusOr<v1::Suite> ChosenSuite(const SuiteFlags& flags) {
  v1::RunSuiteRequest request;
  ASSIGN_OR_RETURN(*request.mutable_suite(),
                   flags.file.empty() ? BenchmarkSuite() : ReadSuite(flags.file));
  request.mutable_only()->Assign(flags.only.begin(), flags.only.end());
  *request.mutable_overrides() = flags.overrides;
  const LabelChanges labels = flags.Labels();
  request.mutable_labels()->insert(labels.begin(), labels.end());
  return SuiteOf(request, Files());
}

absl::StatusOr<Exit> RunSuite(const SuiteFlags& flags) {
  const absl::StatusOr<v1::Suite> suite = ChosenSuite(flags);
  std::vector<std::string> inputs = {flags.file};
  if (suite.ok()) {
    for (const v1::Comparison& request : suite->cases())
      std::ranges::copy(InputsOf(request), std::back_inserter(inputs));
  }
  absl::StatusOr<Exit> exit = suite.ok() ? Submit(flags, *suite, inputs) : suite.status();
  if (exit.ok()) return exit;
  if (suite.ok()) AnnounceRefusal(flags, *suite, exit.status());
  const std::string name =
      flags.file.empty() ? BenchmarkSuite().name() : Printable(ModelName(flags.file));
  flags.outputs.Sparing({flags.baseline, flags.against})
      .Sparing(inputs)
      .WriteRefusal(UnbegunSuite(name, exit.status()), /*as_json=*/true);
  return exit;
}

void RefuseArguments(const absl::Status& error, const Command::Texts& arguments) {
  // In `suite --json $UNSET nightly.yaml`, the suite's own file looks like the report's.
  std::vector<std::string> suites = arguments;
  std::erase_if(suites, [](const std::string& path) {
    std::error_code ignored;
    return !path.ends_with(".yaml") && !path.ends_with(".yml") &&
           !(std::filesystem::is_regular_file(path, ignored) && ReadSuite(path).ok());
  });
  OutputsAmong(arguments).Sparing(suites).WriteRefusal(UnbegunSuite("suite", error),
                                                       /*as_json=*/true);
}

void AddSuiteFlags(Command command, SuiteFlags& flags, const std::string& default_sides) {
  command.List("--only", flags.only, "PATTERN",
               "Run only the cases of such a name; may be repeated");
  command.Field("backend", flags.overrides, "Once for each side [" + default_sides + "]");
  for (const char* name : {"deadline", "host-kind", "host", "each-host"})
    command.Field(name, flags.overrides);
  command.Text("--reports", flags.reports, "DIR", "Write each run's HTML and JSON report there")
      .Group("Reports");
  flags.AddTo(command, /*is_one_run=*/false);
  command
      .Text("--baseline-branch", flags.baseline_branch, "NAME",
            "As --baseline, with the server's latest run of each case on that main branch")
      .Needs("--server")
      .Excludes("--baseline")
      .Group("CI");
  command.OnBadArguments(RefuseArguments);
}

}  // namespace

void AddSuite(Command program) {
  const Command command =
      program.Add("suite", "Run the comparisons that a YAML file lists", kFooter);
  auto& flags = command.Runs<SuiteFlags>(RunSuite);
  command.Text("file", flags.file, "FILE", "The suite").Required();
  AddSuiteFlags(command, flags, "the file's");
}

void AddBenchmark(Command program) {
  const Command command =
      program.Add("benchmark", "Run the whole zoo with fixed seeds, and print one table");
  auto& flags = command.Runs<SuiteFlags>(RunSuite);
  command.Text("--against", flags.against, "FILE",
               "Set the figures beside those of another --json");
  AddSuiteFlags(command, flags, "onednn, cudnn, cudnn:math=tf32");
}

}  // namespace zooparity::cli
