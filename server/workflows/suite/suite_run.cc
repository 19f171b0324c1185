#include <algorithm>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "clients/cli/commands/commands.h"
#include "server/workflows/gate/baseline.h"
#include "clients/cli/outputs/paced_writer.h"
#include "server/workflows/gate/result_files.h"
#include "server/workflows/suite/suite.h"
#include "server/reports/text/suite_text.h"
#include "clients/cli/outputs/outcome.h"
#include "clients/cli/outputs/output_file.h"
#include "clients/cli/connection/client_runner.h"
#include "server/reports/text/run/summary.h"
#include "core/base/json.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/verdict/known_faults.h"

namespace zooparity::cli {
namespace {

absl::StatusOr<Suite> ChooseCases(const SuiteFlags& flags) {
  ASSIGN_OR_RETURN(Suite suite, flags.file.empty() ? BenchmarkSuite() : ReadSuite(flags.file));
  const auto is_chosen_by = [](const std::string& pattern, const v1::Comparison& each) {
    return Matches(pattern, each.case_name());
  };
  for (const std::string& pattern : flags.only) {
    if (std::ranges::none_of(suite.cases, std::bind_front(is_chosen_by, pattern)))
      return Refusal(suite.name, " has no case '", pattern, "'");
  }
  std::erase_if(suite.cases, [&](const v1::Comparison& each) {
    return !flags.only.empty() && std::ranges::none_of(flags.only, [&](const std::string& pattern) {
      return is_chosen_by(pattern, each);
    });
  });
  for (v1::Comparison& request : suite.cases) {
    if (!flags.overrides.backends().empty()) request.clear_backends();
    if (!flags.overrides.hosts().empty()) request.clear_hosts();
    request.MergeFrom(flags.overrides);
    flags.Label(*request.mutable_labels());
  }
  return suite;
}

// Those that did not occur, though each case that they apply to was audited to its end.
std::set<std::string> UnusedKnownFaults(const Suite& suite, const v1::SuiteReport& report) {
  std::set<std::string> unused, in_doubt;
  for (int index = 0; index < report.cases_size(); ++index) {
    const v1::CaseResult& result = report.cases(index);
    const bool complete =
        result.has_report() && std::ranges::none_of(result.sides(), &v1::SideFigures::incomplete);
    const auto faults = FaultsOf(result);
    for (const v1::KnownFault& known : suite.cases[index].known_faults()) {
      // It may have come back as another kind, which is no sign that it is fixed.
      v1::KnownFault place = known;
      place.clear_kind();
      const bool is_absent = std::ranges::none_of(faults, std::bind_front(Names, place));
      (complete && is_absent ? unused : in_doubt).insert(known.name());
    }
  }
  std::erase_if(unused, [&](const std::string& name) { return in_doubt.contains(name); });
  return unused;
}

class SuiteRun {
 public:
  SuiteRun(const SuiteFlags& flags, const Suite& suite, const Gate& gate,
           const v1::SuiteReport* against)
      : flags_(flags),
        suite_(suite),
        gate_(gate),
        against_(against),
        console_(flags.outputs.Console()),
        report_(BeginSuiteReport(suite.name)) {
    flags.Label(*report_.mutable_labels());
    for (const v1::Comparison& each : suite.cases)
      *report_.add_cases() =
          gate.Judge(each, absl::AbortedError("the suite was stopped before this case ended"));
    for (const v1::CaseResult& result : report_.cases()) {
      Outputs& files = files_.emplace_back(Outputs{.pushgateway = flags.outputs.pushgateway});
      if (flags.reports.empty()) continue;
      const std::string stem = FileStem(result);
      files.json = stem + ".json";
      files.html = stem + ".html";
      files.RemoveEarlierReports(flags.baseline);
    }
  }

  Exit Run(const Runner& runner) {
    // So that a job which is killed leaves what it had, and never the files of an earlier one.
    std::optional<PacedWriter> writer;
    if (flags_.outputs.CanBeRewritten()) {
      Write();
      writer.emplace([this] { Write(); });
    }
    const int ahead = CasesAhead(runner.client());
    for (int index = 0, begun = 0; index < report_.cases_size(); ++index) {
      for (; server_lost_.ok() && begun < std::min(index + ahead, report_.cases_size()); ++begun) {
        // A deadline would run while the case waits behind its own suite. And what keeps a case
        // from beginning shows again in its turn.
        if (!suite_.cases[begun].has_deadline())
          runner.Begin(suite_.cases[begun], SubmissionOf(begun)).IgnoreError();
      }
      v1::CaseResult result = RunCase(runner, index);
      const std::lock_guard lock(mutex_);
      *report_.mutable_cases(index) = std::move(result);
      if (writer) writer->Request();
    }
    writer.reset();
    delivered_ &= Write();
    PrintConclusion();
    return ExitOf(report_.outcome(), delivered_);
  }

 private:
  // Enough that one slow case leaves no slot of a fleet idle. A lone server gets one at a time.
  static int CasesAhead(const Client& client) {
    int slots = 0;
    const v1::ListHostsResponse fleet = client.ListHosts().value_or(v1::ListHostsResponse());
    for (const v1::Host& host : fleet.hosts()) slots += host.up() ? host.slots() : 0;
    // Half of what a server without --state keeps.
    constexpr int kMost = 100;
    return std::min(4 * slots, kMost);
  }

  Runner::Submission SubmissionOf(int index) const {
    const v1::Comparison& request = suite_.cases[index];
    return {flags_.request_id.empty()
                ? absl::StrCat(own_id_, "/", index)
                : absl::StrCat(flags_.request_id, "/", request.case_name(), "/", request.seed()),
            !flags_.no_upload};
  }

  v1::CaseResult RunCase(const Runner& runner, int index) {
    const v1::Comparison& asked = suite_.cases[index];
    const Outputs& files = files_[index];
    if (const absl::Status hopeless = Obstacle(asked); !hopeless.ok()) {
      delivered_ &= flags_.outputs.WriteRunWithoutReport(asked, hopeless);
      return gate_.Judge(asked, hopeless);
    }
    const absl::StatusOr<v1::Run> run = runner.Run(asked, SubmissionOf(index));
    const absl::StatusOr<v1::Report> report = ReportOf(runner.client(), run);
    v1::CaseResult result = gate_.Judge(asked, report);
    Print(result);
    if (absl::IsUnavailable(report.status()) || absl::IsUnauthenticated(report.status()))
      server_lost_ = report.status();
    if (!report.ok()) {
      delivered_ &= flags_.outputs.WriteRunWithoutReport(asked, run);
      return result;
    }

    tracked_ = run->tracked();
    // In a fleet, the next host may have it.
    if (const v1::Side* missing = MissingSide(*report);
        missing != nullptr && report->hosts().empty() &&
        missing_sides_.emplace(missing->backend(), absl::UnavailableError(report->reason())).second)
      console_ << Advice(*report);
    delivered_ &= files.WriteRun(*run, *report, gate_.server);
    if (result.outcome() == v1::OUTCOME_FAIL)
      flags_.outputs.SaveReproducers(runner.client(), *report);
    return result;
  }

  // What an earlier case has shown to be missing is not waited for again. But a server hears of
  // every case, or its gauges would go on showing the last pass.
  absl::Status Obstacle(const v1::Comparison& request) const {
    if (!gate_.server.empty()) return server_lost_;
    for (const std::string& side : request.backends()) {
      if (missing_sides_.contains(side)) return missing_sides_.at(side);
    }
    return server_lost_;
  }

  std::string FileStem(const v1::CaseResult& result) {
    constexpr size_t kLongestName = 100;
    std::string name = result.name().substr(0, kLongestName);
    std::ranges::replace_if(
        name, [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
    absl::StrAppend(&name, "-seed-", result.seed());
    if (const int uses = ++stems_[absl::AsciiStrToLower(name)]; uses > 1)
      absl::StrAppend(&name, "-", uses);
    return std::filesystem::path(flags_.reports) / name;
  }

  void Print(const v1::CaseResult& result) const {
    const std::string word = WordFor(result.outcome());
    console_ << absl::StrFormat(
        "%-11s %s", result.outcome() <= v1::OUTCOME_TOLERATED ? word : absl::AsciiStrToUpper(word),
        TitleOf(result));
    if (result.has_report())
      console_ << absl::StrFormat(" (%.1f s)", result.report().timings().total_seconds());
    if (result.outcome() != v1::OUTCOME_PASS) console_ << ": " << result.reason();
    const std::string details = "\n" + DescribeCase(result, /*with_details=*/true);
    console_ << absl::StrReplaceAll(absl::StripSuffix(details, "\n"), {{"\n", "\n    "}}) << "\n"
             << std::flush;
  }

  void PrintConclusion() const {
    if (flags_.file.empty()) {
      console_ << "\n"
               << Tabulate(ResultRows(report_, against_)) << "\n"
               << Tabulate(MachineRows(report_, against_));
    }
    console_ << "\n";
    for (const std::string& note : NotesOn(report_)) console_ << note << "\n";
    if (tracked_ && (!gate_.server.empty() || !flags_.outputs.pushgateway.empty())) {
      console_ << (*tracked_ ? "The runs feed the suite's trends and alerts.\n"
                             : "The runs count as ad hoc: trends and alerts take the label branch "
                               "of a main branch, and no pull_request.\n");
    }
    console_ << Headline(report_) << "\n";
  }

  v1::SuiteReport Snapshot() {
    const std::lock_guard lock(mutex_);
    Conclude(report_);
    if (flags_.only.empty() && flags_.overrides.backends().empty()) {
      const std::set<std::string> unused = UnusedKnownFaults(suite_, report_);
      report_.mutable_unused_known_faults()->Assign(unused.begin(), unused.end());
    }
    report_.mutable_timings()->set_total_seconds(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count());
    return report_;
  }

  bool Write() {
    const v1::SuiteReport report = Snapshot();
    const Outputs& outputs = flags_.outputs;
    const bool delivered =
        outputs.json.empty() || WarnOf(WriteOutput(outputs.json, ToJson(report)));
    return outputs.WriteSummaries(report, against_) && delivered;
  }

  const SuiteFlags& flags_;
  const Suite& suite_;
  const Gate& gate_;
  const v1::SuiteReport* const against_;
  std::ostream& console_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();

  const std::string own_id_ = NewRequestId();
  // Guards the report while the files are being rewritten.
  std::mutex mutex_;
  v1::SuiteReport report_;
  bool delivered_ = true;
  std::optional<bool> tracked_;
  absl::Status server_lost_;
  std::map<std::string, absl::Status> missing_sides_;
  std::map<std::string, int> stems_;
  // By case.
  std::vector<Outputs> files_;
};

absl::StatusOr<Exit> ReadAndRun(const SuiteFlags& flags) {
  ASSIGN_OR_RETURN(Suite suite, ChooseCases(flags));
  std::optional<v1::SuiteReport> against;
  if (!flags.against.empty()) {
    ASSIGN_OR_RETURN(against, ReadSuiteReport(flags.against));
    if (against->suite() != suite.name)
      return Refusal(flags.against, ": is no result of the benchmark ", suite.name,
                     ", so its figures cannot be compared");
  }
  // First, since the other files may be meant to lie in it.
  if (std::error_code error;
      !flags.reports.empty() && !std::filesystem::create_directories(flags.reports, error) && error)
    return Refusal("cannot write ", flags.reports, ": ", error.message());
  ASSIGN_OR_RETURN(const Gate gate, flags.Open());
  for (v1::Comparison& request : suite.cases) gate.AddBaseline(request);
  ASSIGN_OR_RETURN(const Runner runner, Runner::Connect(flags.server));
  return SuiteRun(flags, suite, gate, against ? &*against : nullptr).Run(runner);
}

}  // namespace

absl::StatusOr<Exit> RunSuite(const SuiteFlags& flags) {
  absl::StatusOr<Exit> exit = ReadAndRun(flags);
  if (exit.ok() || !flags.outputs.Check().ok()) return exit;
  // Or a CI job would publish the summaries that an earlier one left.
  v1::SuiteReport report = BeginSuiteReport(flags.file.empty() ? BenchmarkSuite().name
                                                               : Printable(ModelName(flags.file)));
  v1::Comparison whole;
  whole.set_case_name("the suite");
  *report.add_cases() = Gate().Judge(whole, exit.status());
  Conclude(report);
  flags.outputs.WriteSummaries(report, /*against=*/nullptr);
  if (std::error_code ignored;
      !flags.outputs.json.empty() && flags.outputs.CanBeRewritten() &&
      !std::filesystem::equivalent(flags.outputs.json, flags.baseline, ignored) &&
      !std::filesystem::equivalent(flags.outputs.json, flags.against, ignored))
    WarnOf(WriteOutput(flags.outputs.json, ToJson(report)));
  return exit;
}

}  // namespace zooparity::cli
