#ifndef ZOOPARITY_BACKENDS_FAULTS_FAULT_REQUEST_H_
#define ZOOPARITY_BACKENDS_FAULTS_FAULT_REQUEST_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "zooparity/program.pb.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

struct PlantedFault {
  int side = 0;
  wire::Fault fault;
};

// Reads `kind[:key=value,...]` and finds its place in `program`. The keys and their defaults:
//   side                  the last
//   layer, phase, tensor  the first that fit the kind; a convolution, if any does
//   step                  every step
//   factor                the kind's own
//   rate                  1: it strikes every time
absl::StatusOr<PlantedFault> ParseFault(const std::string& text,
                                        std::span<const Program* const> programs,
                                        const v1::Comparison& request);

// The text that plants the same fault in an excerpt of its operation.
std::string FaultForExcerpt(const wire::Fault& fault, const Program& program);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_FAULTS_FAULT_REQUEST_H_
