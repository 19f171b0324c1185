#include "server/workflows/gate/baseline.h"

#include <algorithm>
#include <set>

#include "server/engine/verdict/known_faults.h"
#include "server/reports/common/cases.h"

namespace zooparity {
namespace {

bool RanToItsEnd(const v1::CaseResult& result, const std::string& backend) {
  const int side = FindSide(result, backend);
  return side >= 0 && !result.sides(side).incomplete();
}

// Another seed or other work, fewer steps or runs, or a run that was cut short may only have missed
// the finding.
bool WouldHaveMet(const v1::CaseResult& result, const v1::CaseResult& earlier,
                  const v1::SortedFinding& old) {
  const v1::Comparison &now = result.report().comparison(), &then = earlier.report().comparison();
  const auto work = [](const v1::Comparison& request) {
    return std::tuple(request.seed(), request.mode(), request.batch(), request.image_size());
  };
  return work(now) == work(then) && old.finding().step() < now.steps() &&
         old.finding().frequency().runs() <= now.repeat() * now.seeds() &&
         RanToItsEnd(result, old.side());
}

}  // namespace

FindingIdentity IdentityOf(const v1::SortedFinding& sorted) {
  const v1::Finding& finding = sorted.finding();
  return {sorted.side(), finding.layer(), finding.phase(), finding.kind()};
}

google::protobuf::RepeatedPtrField<v1::BaselineFinding> FaultsOf(const v1::CaseResult& result) {
  google::protobuf::RepeatedPtrField<v1::BaselineFinding> faults;
  for (const v1::SortedFinding& sorted : result.findings()) {
    if (sorted.novelty() == v1::NOVELTY_FIXED) continue;
    for (v1::BaselineFinding& fault : FaultsIn(sorted.finding(), sorted.side()))
      faults.Add(std::move(fault));
  }
  return faults;
}

void SortAgainst(const v1::SuiteReport& baseline, v1::CaseResult& result) {
  const v1::CaseResult* const found = FindCase(baseline, result);
  const v1::CaseResult& earlier = found == nullptr ? v1::CaseResult::default_instance() : *found;
  result.set_baseline_run_id(earlier.report().run_id());
  const auto then = FaultsOf(earlier);
  std::set<FindingIdentity> now;
  for (v1::SortedFinding& sorted : *result.mutable_findings()) {
    now.insert(IdentityOf(sorted));
    sorted.set_novelty(IsInBaseline(FaultsIn(sorted.finding(), sorted.side()), then)
                           ? v1::NOVELTY_EXISTING
                           : v1::NOVELTY_NEW);
  }

  for (const v1::SortedFinding& old : earlier.findings()) {
    if (old.novelty() == v1::NOVELTY_FIXED || now.contains(IdentityOf(old))) continue;
    if (!WouldHaveMet(result, earlier, old)) continue;
    (*result.add_findings() = old).set_novelty(v1::NOVELTY_FIXED);
  }

  const auto place = [](const v1::ReferenceKernel& kernel) {
    return std::tuple(kernel.side(), kernel.layer(), kernel.phase());
  };
  std::set<std::tuple<std::string, std::string, v1::Phase>> slow_then;
  for (const v1::ReferenceKernel& kernel : earlier.reference_kernels())
    slow_then.insert(place(kernel));
  for (v1::ReferenceKernel& kernel : *result.mutable_reference_kernels())
    kernel.set_fell_back(RanToItsEnd(earlier, kernel.side()) && !slow_then.contains(place(kernel)));
}

}  // namespace zooparity
