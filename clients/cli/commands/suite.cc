#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/flags/gate_flags.h"
#include "clients/cli/outputs/paced_writer.h"
#include "clients/cli/outputs/pushgateway.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/reports/text/run/summary.h"
#include "server/reports/text/suite_text.h"
#include "server/workflows/gate/result_files.h"
#include "server/workflows/suite/suite_run.h"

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
};

// Where each case's own report and gauges go.
std::vector<Outputs> OutputsOfCases(const SuiteFlags& flags, const Suite& suite) {
  constexpr size_t kLongestName = 100;
  std::vector<Outputs> outputs;
  std::map<std::string, int> uses;
  for (const v1::Comparison& request : suite.cases) {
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
  SuitePrinter(const SuiteFlags& flags, std::vector<Outputs> of_cases,
               const v1::SuiteReport* against)
      : flags_(flags), of_cases_(std::move(of_cases)), against_(against) {}

  Exit Follow(SuiteRun& run, ClientRunner& runner) {
    // A job that is killed leaves what it had, and never the files of an earlier one.
    std::optional<PacedWriter> writer;
    if (flags_.outputs.CanBeRewritten()) {
      Write(run.Snapshot());
      writer.emplace([&] { Write(run.Snapshot()); });
    }
    run.Run(runner, [&](const SuiteRun::EndedCase& ended) {
      Show(runner.client(), ended);
      if (writer) writer->Request();
    });
    writer.reset();
    const v1::SuiteReport report = run.Snapshot();
    delivered_ &= Write(report);
    PrintConclusion(report);
    return ExitOf(report.outcome(), delivered_);
  }

 private:
  bool Write(const v1::SuiteReport& report) const {
    const bool delivered = flags_.outputs.WriteJson(report);
    return flags_.outputs.WriteSummaries(report, against_) && delivered;
  }

  void Show(const Client& client, const SuiteRun::EndedCase& ended) {
    const auto& [run, report] = ended.ran;
    if (!ended.was_skipped) console_ << AnnounceCase(ended.result) << std::flush;
    if (!report.ok()) {
      delivered_ &= flags_.outputs.WriteRunWithoutReport(ended.request, run);
      return;
    }
    tracked_ = run->tracked();
    if (ended.found_missing_side) console_ << Advice(*report);
    delivered_ &= of_cases_[ended.index].WriteRun(*run, *report, flags_.server.address);
    if (ended.result.outcome() == v1::OUTCOME_FAIL)
      flags_.outputs.SaveReproducers(client, *run, *report);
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
  const std::vector<Outputs> of_cases_;
  const v1::SuiteReport* const against_;
  std::ostream& console_ = flags_.outputs.Console();
  bool delivered_ = true;
  // Of the last run that had a report.
  std::optional<bool> tracked_;
};

// An error means that no case was begun.
absl::StatusOr<Exit> RunCases(const SuiteFlags& flags, Suite suite,
                              const std::vector<std::string>& inputs) {
  std::vector<Outputs> of_cases = OutputsOfCases(flags, suite);
  for (const Outputs& files : of_cases)
    files.Sparing({flags.baseline, flags.against}).RemoveEarlierReports();

  std::optional<v1::SuiteReport> against;
  if (!flags.against.empty()) {
    ASSIGN_OR_RETURN(against, ReadSuiteReport(flags.against));
    if (against->suite() != suite.name)
      return Refusal(flags.against, ": is no result of the benchmark ", suite.name,
                     ", so its figures cannot be compared");
  }
  // The folder is made before the outputs are checked, since they may lie in it.
  if (std::error_code error;
      !flags.reports.empty() && !std::filesystem::create_directories(flags.reports, error) && error)
    return Refusal("cannot write ", flags.reports, ": ", error.message());
  ASSIGN_OR_RETURN(Gate gate, flags.OpenGate(inputs));
  ASSIGN_OR_RETURN(ClientRunner runner, flags.Connect(kSuiteStopped));
  SuiteRun run(
      std::move(suite), std::move(gate),
      {.request_id = flags.request_id, .skips_missing_sides = flags.server.address.empty()});
  return SuitePrinter(flags, std::move(of_cases), against ? &*against : nullptr)
      .Follow(run, runner);
}

// Or the gauges of a suite that did not begin would go on showing its last pass.
void AnnounceRefusal(const SuiteFlags& flags, const Suite& suite, const absl::Status& refusal) {
  if (!IsRefusal(refusal)) return;
  if (CheckPushgatewayUrl(flags.outputs.pushgateway).ok()) {
    for (const v1::Comparison& request : suite.cases)
      flags.outputs.WriteRunWithoutReport(request, refusal);
  }
  if (flags.server.address.empty()) return;
  const absl::StatusOr<Client> client = Client::Connect(flags.server);
  if (!client.ok()) return;
  for (const v1::Comparison& request : suite.cases)
    client->Refuse(request, Printable(refusal.message()));
}

absl::StatusOr<Suite> ChosenSuite(const SuiteFlags& flags) {
  ASSIGN_OR_RETURN(Suite suite, flags.file.empty() ? BenchmarkSuite() : ReadSuite(flags.file));
  return ChooseCases(std::move(suite), {flags.only, flags.overrides, flags.Labels()});
}

absl::StatusOr<Exit> RunSuite(const SuiteFlags& flags) {
  const absl::StatusOr<Suite> suite = ChosenSuite(flags);
  std::vector<std::string> inputs = {flags.file};
  if (suite.ok()) {
    for (const v1::Comparison& request : suite->cases)
      std::ranges::copy(InputsOf(request), std::back_inserter(inputs));
  }
  absl::StatusOr<Exit> exit = suite.ok() ? RunCases(flags, *suite, inputs) : suite.status();
  if (exit.ok()) return exit;
  if (suite.ok()) AnnounceRefusal(flags, *suite, exit.status());
  const std::string name =
      flags.file.empty() ? BenchmarkSuite().name : Printable(ModelName(flags.file));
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
