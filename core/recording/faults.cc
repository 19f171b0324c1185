#include "core/recording/faults.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"

namespace zooparity {

bool IsDeath(const v1::Finding& finding) {
  return finding.kind() == v1::FINDING_KIND_CRASHED || finding.kind() == v1::FINDING_KIND_HUNG;
}

v1::Finding FindingOf(const Death& death) {
  v1::Finding finding;
  finding.set_kind(death.has_silent_seconds() ? v1::FINDING_KIND_HUNG : v1::FINDING_KIND_CRASHED);
  finding.set_layer(Printable(death.layer()));
  finding.set_phase(death.phase());
  if (death.phase() != v1::PHASE_UNSPECIFIED) finding.set_op(Printable(death.activity()));
  std::string detail = death.has_silent_seconds() ? absl::StrCat("no progress for more than ",
                                                                 death.silent_seconds(), " s")
                                                  : death.error();
  if (!death.activity().empty()) absl::StrAppend(&detail, "; during ", death.activity());
  finding.set_detail(Printable(detail));
  return finding;
}

bool IsInvisibleInTensors(const v1::Finding& finding) {
  return finding.kind() == v1::FINDING_KIND_CORRUPTED ||
         finding.kind() == v1::FINDING_KIND_OVERRUN || finding.kind() == v1::FINDING_KIND_FLAKY;
}

v1::Finding Attributed(v1::Finding finding, int side, int step, const Companions& companions) {
  finding.set_side(side);
  finding.set_step(step);
  if (finding.has_other_side() && companions.contains(finding.other_side())) {
    finding.set_other_side(companions.at(finding.other_side()));
  } else {
    finding.clear_other_side();
  }
  for (v1::Finding& consequence : *finding.mutable_consequences())
    consequence = Attributed(std::move(consequence), side, step, companions);
  return finding;
}

}  // namespace zooparity
