#include "tests/support/narrow_sums.h"

#include <algorithm>
#include <string>

namespace zooparity {
namespace {

bool IsKnown(const v1::Audit& audit, const v1::Side& side) {
  const bool is_f16 = audit.precision() == v1::PRECISION_F16;
  const bool is_slight = audit.relative_error() < 0.01;
  if (!is_slight || (!is_f16 && audit.precision() != v1::PRECISION_BF16)) return false;
  if (side.backend().starts_with("onednn")) {
    return audit.phase() == v1::PHASE_BACKWARD_DATA &&
           (audit.op() == "average_pool" || (audit.op() == "max_pool" && is_f16));
  }
  // Of the engines, only those that the heuristics choose.
  const std::string& kernel = audit.implementation();
  if (audit.phase() == v1::PHASE_BACKWARD_DATA)
    return kernel == "cudnn:pooling:max" || kernel == "cudnn:engine63:tensor_core";
  if (audit.phase() == v1::PHASE_FORWARD)
    return kernel == "cudnn:engine39:tensor_core" || kernel == "cudnn:engine58:tensor_core";
  return audit.tensor() == "weight_gradient" &&
         (kernel == "cudnn:engine62:tensor_core" || kernel == "cudnn:engine61");
}

}  // namespace

bool BeginsWithKnownNarrowSum(const v1::Report& report) {
  if (report.findings().empty()) return false;
  const v1::Finding& cause = report.findings(0);
  return cause.kind() == v1::FINDING_KIND_REDUCED_PRECISION &&
         std::ranges::any_of(report.audits(), [&](const v1::Audit& audit) {
           return audit.side() == cause.side() && audit.step() == cause.step() &&
                  audit.layer() == cause.layer() && audit.phase() == cause.phase() &&
                  audit.tensor() == cause.tensor() && IsKnown(audit, report.sides(audit.side()));
         });
}

bool ObservesKnownNarrowSumsAlone(const v1::Report& report) {
  return std::ranges::all_of(report.audits(), [&](const v1::Audit& audit) {
    return !audit.rounded_early() || IsKnown(audit, report.sides(audit.side()));
  });
}

bool FailsByKnownNarrowSumsAlone(const v1::Report& report) {
  const auto is_explained = [&](const v1::Audit& audit) {
    const bool is_fault = audit.outcome() == v1::AUDIT_OUTCOME_BEYOND_BOUND ||
                          audit.outcome() == v1::AUDIT_OUTCOME_NON_FINITE;
    return !is_fault || IsKnown(audit, report.sides(audit.side()));
  };
  return !report.findings().empty() && std::ranges::all_of(report.audits(), is_explained) &&
         std::ranges::all_of(report.findings(), [](const v1::Finding& finding) {
           return finding.kind() == v1::FINDING_KIND_REDUCED_PRECISION;
         });
}

}  // namespace zooparity
