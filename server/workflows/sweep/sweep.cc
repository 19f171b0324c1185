#include "server/workflows/sweep/sweep.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "core/program/program_writer.h"
#include "server/engine/plan/job.h"
#include "server/reports/common/table.h"
#include "server/workflows/sweep/drawn_layers.h"
#include "server/workflows/sweep/operations.h"
#include "server/workflows/sweep/reach.h"
#include "server/workflows/sweep/scoreboard.h"

namespace zooparity {
namespace {

using Offers = google::protobuf::RepeatedPtrField<v1::Offer>;

// Each side gets layers of its own, since a new shape is likelier to show a bug than an old one is
// on another side. It keeps its turn for long enough to be worth starting.
constexpr int kLayersInATurn = 12;
// A library's last offer is its slow reference kernel, so only one in this many operations tries
// it.
constexpr int kOperationsPerLastResort = 5;
// A layer that reached a rare implementation is drawn again at this many other sizes.
constexpr int kVariations = 10;
constexpr int kMostListed = 20;

Program SmallestOperation() {
  ProgramWriter writer(DATA_TYPE_F32);
  const TensorId x = writer.Given(ImagesKey(), {1, 1}, ORIGIN_BATCH);
  writer.Write({"probe", "relu"}, RELU, {x}, {{v1::PHASE_FORWARD, "output", {1, 1}}});
  return writer.program();
}

void List(const std::string& text, google::protobuf::RepeatedPtrField<std::string>& list) {
  if (list.size() < kMostListed && std::ranges::count(list, text) == 0) *list.Add() = text;
}

// A report's reason begins with its side and place.
std::string CauseOf(const v1::Report& report) {
  const std::string& reason = report.reason();
  const size_t colon = reason.find(": ");
  return colon == std::string::npos ? reason : reason.substr(colon + 2);
}

class Sweeper {
 public:
  Sweeper(Runner& runner, const SweepPlan& plan, const SweepHooks& hooks)
      : runner_(runner), plan_(plan), hooks_(hooks), triage_(runner, hooks.on_bug, report_) {}

  absl::StatusOr<v1::SweepReport> Run() && {
    for (const std::vector<SideSpec>& settings : plan_.backends)
      RETURN_IF_ERROR(FindSides(settings));
    if (!sides_.empty())
      RETURN_IF_ERROR(plan_.model ? SweepModel(*plan_.model) : SweepDrawnLayers());

    report_.set_format_version(kSweepFormatVersion);
    report_.set_zooparity_version(ProjectVersion());
    report_.set_seed(plan_.request.seed());
    if (plan_.model) report_.set_model(plan_.request.model());
    report_.set_seconds(Seconds());
    report_.set_operations(static_cast<int>(numbers_.size()));
    for (v1::ImplementationScore& score : scoreboard_.Scores())
      *report_.add_implementations() = std::move(score);
    Decide();
    return std::move(report_);
  }

 private:
  double Seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
  }
  bool IsOutOfTime() const { return plan_.seconds && Seconds() >= *plan_.seconds; }

  absl::StatusOr<Attempt> Try(const SideSpec& side, const Program& excerpt,
                              const std::string& implementation) const {
    v1::Comparison request;
    request.add_backends(side.text);
    request.set_seed(plan_.request.seed());
    request.set_repeat(plan_.request.repeat());
    request.set_until_fail(true);
    request.set_timeout(plan_.request.timeout());
    request.set_stress(plan_.request.stress());
    request.set_full_audit(true);
    request.set_strict_sums(true);
    request.set_implementation(implementation);
    request.set_list_offers(implementation.empty());
    return Attempt::Make(runner_, request, excerpt);
  }

  // Keeps the settings that start here, and that differ in effect.
  absl::Status FindSides(const std::vector<SideSpec>& settings) {
    std::set<std::map<std::string, std::string>> environments;
    for (const SideSpec& side : settings) {
      Announce("starting " + side.text, 0, 0);
      ASSIGN_OR_RETURN(const Attempt probe, Try(side, SmallestOperation(), ""));
      const auto& facts = probe.report.sides(0).environment();
      if (facts.empty()) {
        List(CauseOf(probe.report), *report_.mutable_unavailable());
      } else if (environments.emplace(facts.begin(), facts.end()).second) {
        sides_.push_back(side);
        v1::Side& reported = *report_.add_sides();
        reported.set_backend(side.text);
        *reported.mutable_environment() = facts;
      }
    }
    if (environments.empty()) List(settings[0].text + " cannot run here", *report_.mutable_gaps());
    return absl::OkStatus();
  }

  absl::Status SweepModel(const Graph& graph) {
    for (int64_t turn = 0; turn < std::ssize(sides_); ++turn) {
      const SideSpec& side = sides_[turn];
      ASSIGN_OR_RETURN(const Program step, CompileFor(side, graph, plan_.request));
      const std::vector<Program> operations = DistinctOperations(step);
      const int64_t count = std::ssize(operations);
      for (int64_t index = 0; index < count; ++index) {
        if (IsOutOfTime()) {
          List(absl::StrCat("the time ran out on side ", turn + 1, " of ", sides_.size()),
               *report_.mutable_gaps());
          return absl::OkStatus();
        }
        Announce(side.text + ", " + SubjectOf(operations[index]).layer(), turn * count + index,
                 std::ssize(sides_) * count);
        RETURN_IF_ERROR(SweepOperation(side, operations[index]).status());
      }
    }
    return absl::OkStatus();
  }

  absl::Status SweepDrawnLayers() {
    for (int number = 0; number != plan_.layers && !IsOutOfTime(); ++number) {
      const SideSpec& side = sides_[number / kLayersInATurn % sides_.size()];
      Announce(side.text, plan_.layers ? number : static_cast<int64_t>(Seconds()),
               plan_.layers.value_or(static_cast<int>(plan_.seconds.value_or(0))));
      ASSIGN_OR_RETURN(const bool is_rare, SweepLayer(side, number, 0));
      for (int variation = 1; is_rare && variation <= kVariations && !IsOutOfTime(); ++variation)
        RETURN_IF_ERROR(SweepLayer(side, number, variation).status());
    }
    return absl::OkStatus();
  }

  // Returns whether it reached a rare implementation.
  absl::StatusOr<bool> SweepLayer(const SideSpec& side, int number, int variation) {
    ASSIGN_OR_RETURN(const std::vector<Program> passes,
                     DrawLayer(plan_.families, plan_.request.seed(), number, variation, side));
    bool is_rare = false;
    for (const Program& excerpt : passes) {
      ASSIGN_OR_RETURN(const Offers offers, SweepOperation(side, excerpt));
      for (const v1::Offer& offer : offers)
        is_rare |= reach_.Count(SubjectOf(excerpt).opcode(), offer.implementation());
    }
    return is_rare;
  }

  // The library's own choice is run on each side. The rest are run once in each variant.
  absl::StatusOr<Offers> SweepOperation(const SideSpec& side, const Program& excerpt) {
    const std::string name =
        absl::StrCat(SubjectOf(excerpt).opcode(), " ", DescribeOperation(excerpt));
    const int number = numbers_.emplace(name, numbers_.size()).first->second;
    if (!plan_.model) tried_.clear();
    ASSIGN_OR_RETURN(const Attempt first, Try(side, excerpt, ""));
    RETURN_IF_ERROR(Book(number, first));
    const Offers& offers = first.report.sides(0).offers();
    const std::string operation = excerpt.SerializeAsString(), library = LibraryOf(first);
    for (const v1::Offer& offer : offers) {
      if (!plan_.model && &offer == &*offers.rbegin() && number % kOperationsPerLastResort != 0)
        break;
      const bool is_new =
          tried_.emplace(operation, library, offer.implementation(), offer.variant()).second;
      if (!is_new || offer.implementation() == first.Implementation()) continue;
      ASSIGN_OR_RETURN(const Attempt next, Try(side, excerpt, offer.implementation()));
      RETURN_IF_ERROR(Book(number, next));
    }
    return offers;
  }

  static std::string LibraryOf(const Attempt& attempt) {
    const auto& facts = attempt.report.sides(0).environment();
    const auto fact = [&](const char* key) { return facts.contains(key) ? facts.at(key) : ""; };
    return fact("library") + fact("library_sha256");
  }

  absl::Status Book(int operation, const Attempt& attempt) {
    v1::Trial trial = attempt.ToTrial();
    const std::string what =
        absl::StrCat(trial.op(), " ", Name(trial.phase()), ", ", trial.operation(), ", on ",
                     trial.side(), " ", trial.implementation());
    if (attempt.was_declined()) {
      // A drawn shape may be one that a library rightly refuses.
      List(absl::StrCat(what, ": ", CauseOf(attempt.report)),
           plan_.model ? *report_.mutable_gaps() : *report_.mutable_unavailable());
      return absl::OkStatus();
    }
    if (attempt.failed()) {
      ASSIGN_OR_RETURN(const bool is_real, triage_.Add(attempt));
      if (!is_real) trial.set_verdict(v1::VERDICT_INCONCLUSIVE);
    }
    if (trial.verdict() == v1::VERDICT_INCONCLUSIVE) {
      List(absl::StrCat(what, ": ",
                        attempt.failed() ? "it exceeded --timeout once" : attempt.report.reason()),
           *report_.mutable_gaps());
    }
    report_.set_trial_count(report_.trial_count() + 1);
    scoreboard_.Add(operation, trial);
    if (plan_.model) *report_.add_trials() = std::move(trial);
    return absl::OkStatus();
  }

  void Announce(const std::string& activity, int64_t done, int64_t total) const {
    v1::Progress progress;
    progress.set_activity(absl::StrCat(Grouped(report_.trial_count()), " trials, ",
                                       report_.bugs_size(), " bugs; ", activity));
    progress.set_done(done);
    progress.set_total(total);
    hooks_.on_progress(progress);
  }

  void Decide() {
    const std::string trials = Grouped(report_.trial_count()) + " trials";
    int failures = 0;
    for (const v1::Bug& bug : report_.bugs()) failures += bug.failures();
    if (failures > 0) {
      report_.set_verdict(v1::VERDICT_FAIL);
      report_.set_reason(absl::StrCat(report_.bugs_size(),
                                      report_.bugs_size() == 1 ? " bug" : " bugs", ", seen in ",
                                      Grouped(failures), " of ", trials));
    } else if (report_.trial_count() == 0 || !report_.gaps().empty()) {
      report_.set_verdict(v1::VERDICT_INCONCLUSIVE);
      report_.set_reason(report_.gaps().empty() ? "nothing was tried" : report_.gaps(0));
    } else {
      report_.set_verdict(v1::VERDICT_PASS);
      report_.set_reason("all " + trials + " lie within their rounding bounds");
    }
  }

  Runner& runner_;
  const SweepPlan& plan_;
  const SweepHooks& hooks_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  v1::SweepReport report_;
  Triage triage_;
  Scoreboard scoreboard_;
  Reach reach_;
  std::vector<SideSpec> sides_;
  // The number of each distinct operation, by its description.
  std::map<std::string, int> numbers_;
  // What has been run, by operation, library, implementation and variant.
  std::set<std::tuple<std::string, std::string, std::string, std::string>> tried_;
};

}  // namespace

absl::StatusOr<v1::SweepReport> Sweep(Runner& runner, const SweepPlan& plan,
                                      const SweepHooks& hooks) {
  return Sweeper(runner, plan, hooks).Run();
}

}  // namespace zooparity
