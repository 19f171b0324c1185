#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_LEDGER_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_LEDGER_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/program/program.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Books the runs of a comparison into its report. The first run is kept whole. Of the others it
// keeps each finding, once, with how often it occurred and its largest error: right runs never
// outvote a wrong one.
class Ledger {
 public:
  // `report` has its request and its sides, and must outlive the ledger.
  Ledger(v1::Report& report, std::optional<TensorKey> logits);

  // The runs of one seed come in a row. One that is made only because the last one failed can show
  // a fault to be flaky, but would bias the rates, and so is not `counted`.
  void BeginRun(uint64_t seed, bool counted);
  // Both return the findings that no earlier run had, which stay valid as long as the report.
  std::vector<v1::Finding*> AddStep(const wire::Judgement& judgement);
  std::vector<v1::Finding*> AddCrashOrHang(const v1::Finding& finding);
  // Completes the report, but for its verdict. `interrupted` is whether an error ended the series.
  void Close(bool interrupted);

  bool in_first_run() const { return runs_begun_ == 1; }
  bool run_failed() const { return std::ranges::any_of(sides_, &SideBook::failed); }
  bool run_had_new_finding() const { return run_had_new_finding_; }
  // Further steps would hold nothing but NaN.
  bool run_overflowed() const { return run_overflowed_; }
  // The first thing in any run that the judge could not check.
  const absl::Status& gap() const { return gap_; }

 private:
  // Of a side, or of one finding.
  struct Tally {
    void Add(bool failed, bool counted);
    void EndSeed();

    int runs = 0;
    int failures = 0;
    int runs_of_seed = 0;
    int failures_of_seed = 0;
    bool repeated = false;
    // The same work went both ways.
    bool flaky = false;
  };
  struct SideBook {
    Tally tally;
    // In this run: the steps that were judged, those of them in which every result was checked, and
    // those in which every result was right.
    int judged_steps = 0;
    int checked_steps = 0;
    int sound_steps = 0;
    bool failed = false;
  };
  // Side, step, and the operation or else the tensor. An operation that is wrong in one way and
  // then in another is wrong both times.
  using Place = std::tuple<int, int, int, TensorKey>;
  struct Entry {
    v1::Finding* finding;
    Tally tally;
  };

  static Place PlaceOf(const v1::Finding& finding);
  v1::Finding* Append(const v1::Finding& finding);
  void AddAudits(const wire::Judgement& judgement);
  void AddObservations(const wire::Judgement& judgement);
  void AddConclusions(const wire::Judgement& judgement);
  bool IsLogits(const v1::Divergence& divergence) const;
  void KeepWhole(const wire::Judgement& judgement);
  void EndRun(bool interrupted);
  void EndSeed();

  v1::Report& report_;
  const std::optional<TensorKey> logits_;
  std::vector<SideBook> sides_;
  std::map<Place, Entry> entries_;
  // Crashes and hangs, with how often each happened.
  std::map<Place, std::pair<v1::Finding*, int>> deaths_;
  // By side and step: the runs that got that far.
  std::map<std::pair<int, int>, Tally> reached_;
  // Without their steps.
  std::map<Place, v1::Finding*> observations_;
  v1::SeedResult seed_;
  int runs_begun_ = 0;
  int counted_runs_ = 0;
  bool counted_ = true;
  bool run_had_new_finding_ = false;
  bool run_overflowed_ = false;
  absl::Status gap_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_LEDGER_H_
