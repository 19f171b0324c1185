#include "server/engine/plan/explanation.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/base/key_values.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr const char* kFp64Side = "reference";

// The index of a side or witness that runs as `text` says. It is added if there is none.
absl::StatusOr<int> Enlist(const std::string& text, Catalog& catalog, Job& job) {
  ASSIGN_OR_RETURN(const SideSpec spec, catalog.ParseSide(text));
  const int count = static_cast<int>(job.sides.size() + job.witnesses.size());
  for (int index = 0; index < count; ++index) {
    const SideSpec& known = job.SideOrWitness(index).spec;
    if (known.backend == spec.backend && known.options == spec.options) return index;
  }
  ASSIGN_OR_RETURN(Job::Side witness, PlanSide(job, spec));
  job.witnesses.push_back(std::move(witness));
  return count;
}

// The side with each of its backend's switches turned, one at a time.
absl::StatusOr<std::vector<std::string>> Switched(const SideSpec& side, Catalog& catalog) {
  std::vector<std::string> texts;
  if (!side.broken.ok()) return texts;
  ASSIGN_OR_RETURN(const wire::Description description, catalog.Describe(side.backend));
  for (const std::string& key : description.switches()) {
    const auto& choices =
        std::ranges::find(description.options(), key, &v1::BackendOption::key)->choices();
    ASSIGN_OR_RETURN(KeyValues turned, ParseKeyValues(side.text));
    turned.values[key] = choices[side.options.at(key) == choices[0] ? 1 : 0];
    texts.push_back(ToText(turned));
  }
  return texts;
}

}  // namespace

absl::Status PlanExplanation(Catalog& catalog, Job& job) {
  const int sides = static_cast<int>(job.sides.size());
  for (int side = 1; side < sides; ++side)
    job.contrasts.push_back({v1::CONTRAST_KIND_SIDES, side, 0});
  // Nothing can run a trace's steps again.
  if (std::ranges::any_of(job.sides, [](const Job::Side& side) { return side.trace != nullptr; }))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const int fp64, Enlist(kFp64Side, catalog, job));
  for (int side = 0; side < sides; ++side) {
    if (side != fp64) job.contrasts.push_back({v1::CONTRAST_KIND_FP64, side, fp64});
  }
  for (int side = 0; side < sides; ++side) {
    ASSIGN_OR_RETURN(const std::vector<std::string> texts, Switched(job.sides[side].spec, catalog));
    for (const std::string& text : texts) {
      ASSIGN_OR_RETURN(const int switched, Enlist(text, catalog, job));
      const int against = side == 0 ? 1 : 0;
      if (switched >= sides)
        job.contrasts.push_back({v1::CONTRAST_KIND_SWITCHED, switched, against});
    }
  }
  return absl::OkStatus();
}

}  // namespace zooparity
