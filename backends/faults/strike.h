#ifndef ZOOPARITY_BACKENDS_FAULTS_STRIKE_H_
#define ZOOPARITY_BACKENDS_FAULTS_STRIKE_H_

#include <functional>
#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/backend.h"
#include "core/recording/tensor_view.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// One call of a kernel, in the hands of a fault. Values go through the host, so one fault serves
// every device.
struct Strike {
  using Operand = Problem::Operand;
  // By the index of the input.
  using Substitutes = std::map<int, Values>;

  static size_t BytesOf(const Operand& operand);

  // The output that the fault was planted in.
  Operand victim() const;
  std::byte* victim_buffer() const { return buffers.outputs[fault.output()]; }

  absl::StatusOr<std::vector<std::byte>> Download(const Operand& operand,
                                                  const std::byte* buffer) const;
  absl::StatusOr<Values> Read(const Operand& operand, const std::byte* buffer) const;
  absl::StatusOr<Values> Input(int index) const {
    return Read(problem.inputs[index], buffers.inputs[index]);
  }

  absl::Status RunHealthy() const { return healthy.run(buffers); }
  // The real inputs stay as they are.
  absl::Status RunOn(const Substitutes& substitutes) const;
  absl::Status RunThenSpoil(const std::function<void(Values&)>& spoil) const;

  const wire::Fault& fault;
  Device& device;
  const Problem& problem;
  const Kernel& healthy;
  const Kernel::Buffers& buffers;
  // For a kind that asks for it: what the call before computed, if there was one. Its strike keeps
  // it up.
  Values& previous_output;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_FAULTS_STRIKE_H_
