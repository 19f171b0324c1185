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

// Reads `kind[:key=value,...]` and finds its place in `program`. A kind is one of wire::Fault's,
// written as "scaled-output". The keys and their defaults:
//   side    the last
//   layer   the first convolution
//   phase   forward
//   tensor  the first that the layer computes in that phase
//   step    every step
//   factor  1.001 for a scaled output, 0.01 for a stray element
absl::StatusOr<PlantedFault> ParseFault(const std::string& text, const Program& program, int sides,
                                        int steps);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_FAULTS_FAULT_REQUEST_H_
