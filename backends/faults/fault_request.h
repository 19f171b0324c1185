#ifndef ZOOPARITY_BACKENDS_FAULTS_FAULT_REQUEST_H_
#define ZOOPARITY_BACKENDS_FAULTS_FAULT_REQUEST_H_

#include <string>

#include "absl/status/statusor.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

struct PlantedFault {
  int side = 0;
  wire::Fault fault;
};

// Reads `kind[:key=value,...]` and finds its place in `program`. The kind is `scaled-output`.
//   side    default: the last
//   layer   default: the first convolution
//   phase   default: forward
//   tensor  default: the first that the layer computes in that phase
//   step    default: every step
//   factor  default: 1.001
absl::StatusOr<PlantedFault> ParseFault(const std::string& text, const Program& program, int sides,
                                        int steps);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_FAULTS_FAULT_REQUEST_H_
