#ifndef ZOOPARITY_BACKENDS_BACKEND_H_
#define ZOOPARITY_BACKENDS_BACKEND_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/graph/shape.h"
#include "zooparity/program.pb.h"

// The one interface that a backend implements. A worker calls all of it from one thread.

namespace zooparity {

// One operation, as a backend is asked to prepare it.
struct Problem {
  struct Operand {
    Shape shape;
    DataType type;
    Layout layout;
  };

  // The operation's place in its program.
  int index = 0;
  Operation operation;
  std::vector<Operand> inputs;
  std::vector<Shape> output_shapes;
};

// A prepared operation. It must not outlive its backend.
struct Kernel {
  // Addresses on the backend's device.
  struct Buffers {
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
    // Holds nothing on entry, and is another operation's afterwards.
    std::byte* scratch = nullptr;
    // Opaque state that a forward kernel leaves for its backward one.
    std::byte* saved = nullptr;
  };

  std::string implementation;
  // The audit holds the kernel to these two.
  v1::Precision precision = v1::PRECISION_FP32;
  Algorithm algorithm = ALGORITHM_DIRECT;
  // The kernel's own choice. It takes its inputs in whatever layout they have.
  std::vector<Layout> output_layouts;
  int64_t scratch_bytes = 0;
  int64_t saved_bytes = 0;
  // Queues the work on the device, and need not wait for it.
  std::function<absl::Status(const Buffers&)> run;
};

// Where kernels run: a memory, and one queue that keeps its order.
class Device {
 public:
  // Frees itself, so it must not outlive the device.
  using Memory = std::shared_ptr<std::byte>;

  virtual ~Device() = default;

  virtual absl::StatusOr<Memory> Allocate(size_t bytes) = 0;
  // Device memory that stands for `host`, which must outlive it. On a CPU it is `host` itself.
  virtual absl::StatusOr<Memory> Mirror(std::span<std::byte> host) = 0;
  // An address under which the device writes to `host` directly.
  virtual absl::StatusOr<Memory> Expose(std::span<std::byte> host) = 0;

  // The following are queued, like kernels.

  // Either end may be on the host. Copying a buffer onto itself does nothing.
  virtual absl::Status Copy(const std::byte* from, std::byte* to, size_t bytes) = 0;
  virtual absl::Status Fill(std::byte* memory, size_t bytes, uint8_t value) = 0;
  // Adds the fingerprint of `memory` to `*sum`, which is on the device.
  virtual absl::Status AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) = 0;
  // Stores `value` at an exposed address.
  virtual absl::Status Signal(uint64_t* address, uint64_t value) = 0;

  // Waits until the queue is empty.
  virtual absl::Status Finish() = 0;
};

class Backend {
 public:
  using Facts = std::map<std::string, std::string>;

  virtual ~Backend() = default;

  // Versions, hardware and the settings in effect: all that may change the bits of a result.
  virtual Facts Environment() const = 0;
  virtual Device& device() = 0;
  // Declines with Unimplemented and a reason. It never hands the work to another backend.
  virtual absl::StatusOr<Kernel> Prepare(const Problem& problem) = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_BACKEND_H_
