#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_UNCHECKED_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_UNCHECKED_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "zooparity/wire.pb.h"

// Operations that the judge has no rule for, and modules that could not be compared. Each denies a
// pass unless Comparison.unchecked lists it.

namespace zooparity {

// Whether a pattern matches the layer, or a module that holds it.
bool IsListed(const v1::Comparison& request, const std::string& layer);
// Whether one matches its layer, its family, or its operator with or without the namespace.
bool IsListed(const v1::Comparison& request, const v1::Audit& audit);

// Enters one more step, of any run, in each side's coverage.
void BookCoverage(const wire::Judgement& judgement, v1::Report& report);

// Marks the side's undecided reruns that the request lists, and no others.
void MarkListedReruns(const v1::Comparison& request, v1::Side& side);

// Unless all that is unchecked on the side is listed, an error that names the rest and says how to
// list it. `label` is what it calls the side.
absl::Status CheckAllListed(const std::string& label, const v1::Side& side);

// The operators and the modules that are unchecked on some side and listed, each once.
std::vector<std::string> ListedNames(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_UNCHECKED_H_
