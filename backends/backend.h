#ifndef ZOOPARITY_BACKENDS_BACKEND_H_
#define ZOOPARITY_BACKENDS_BACKEND_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/patch.h"
#include "core/program/shape.h"
#include "core/recording/layout.h"
#include "zooparity/program.pb.h"
#include "zooparity/v1/service.pb.h"

// The one interface that a backend implements. A worker calls it from one thread, but where a
// method says otherwise.

namespace zooparity {

// The formats that the backends convert. A worker declines an operand in any other, but for labels.
inline constexpr std::array kBackendFormats = {DATA_TYPE_F32, DATA_TYPE_F64, DATA_TYPE_BF16,
                                               DATA_TYPE_F16};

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
  std::vector<DataType> output_types;
  // One of the kernel's offers. Empty: the library's choice.
  std::string implementation;
  bool list_offers = false;
};

// A prepared operation. It must not outlive its backend.
struct Kernel {
  // Addresses on the backend's device.
  struct Buffers {
    std::vector<const std::byte*> inputs;
    std::vector<std::byte*> outputs;
    // They hold poison on entry, and are another operation's afterwards.
    std::vector<std::byte*> workspaces;
    // Opaque state that a forward kernel leaves for its backward one.
    std::byte* saved = nullptr;
  };

  std::string implementation;
  // See v1.Finding.
  std::string library_command;
  // If the problem asked for them, and the library has a choice.
  std::vector<v1::Offer> offers;
  // The judge holds the kernel to these four. The formats are those that it uses on operands that
  // are not narrow; see Formats.
  DataType factors = DATA_TYPE_F32;
  DataType accumulator = DATA_TYPE_F32;
  Algorithm algorithm = ALGORITHM_DIRECT;
  bool deterministic = false;
  // As in Implementation.
  int narrow_roundings = 0;
  // The kernel's own choice. It takes its inputs in whatever layout they have.
  std::vector<Layout> output_layouts;
  std::vector<int64_t> workspace_bytes;
  int64_t saved_bytes = 0;
  // Queues the work on the device, and need not wait for it.
  std::function<absl::Status(const Buffers&)> run;
};

// Where kernels run: a memory, and one queue that keeps its order.
class Device {
 public:
  // Frees itself, so it must not outlive the device.
  using Memory = std::shared_ptr<std::byte>;

  struct Padding {
    // What cudaMalloc gives; enough for any vector instruction too.
    size_t alignment = 256;
    // A buffer ends where its memory does, with no guard zone behind it, since the device or a tool
    // traps any access there.
    bool strict = false;
  };

  virtual ~Device() = default;

  virtual Padding padding() const = 0;
  // Which GPU it is, as CUDA counts them.
  virtual std::optional<int> gpu() const { return std::nullopt; }

  virtual absl::StatusOr<Memory> Allocate(size_t bytes) = 0;
  // Device memory that stands for `host`, which must outlive it. It may be `host` itself.
  virtual absl::StatusOr<Memory> Mirror(std::span<std::byte> host) = 0;
  // An address under which the device writes to `host` directly.
  virtual absl::StatusOr<Memory> Expose(std::span<std::byte> host) = 0;

  // While the result lives, copies to and from `host` may be faster, and take no core.
  virtual Memory Pin(std::span<std::byte> /*host*/) { return nullptr; }

  // The following are queued, like kernels.

  // Either end may be on the host. Copying a buffer onto itself does nothing. From any thread.
  virtual absl::Status Copy(const std::byte* from, std::byte* to, size_t bytes) = 0;
  // Many at a time, since a launch or a parallel region costs more than a small patch does.
  virtual absl::Status FillAll(std::span<const Patch> patches) = 0;
  absl::Status Fill(std::byte* memory, size_t bytes, uint8_t value) {
    return FillAll({{{memory, bytes, value}}});
  }
  // Adds the fingerprint of `memory` to `*sum`, which is on the device.
  virtual absl::Status AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) = 0;
  virtual absl::Status AddMismatches(std::span<const Patch> patches) = 0;
  // Stores `value` at an exposed address.
  virtual absl::Status Signal(uint64_t* address, uint64_t value) = 0;
  // Notes the time at which the queue gets here.
  virtual absl::Status MarkTime() = 0;

  // Waits until the queue is empty.
  virtual absl::Status Finish() = 0;
  // After Finish: the seconds from each mark to the next. It forgets them.
  virtual absl::StatusOr<std::vector<double>> TakeIntervals() = 0;

  // Keeps a part of the device busy, outside the queue, and returns when that is over. From any
  // thread.
  virtual absl::Status Occupy(int groups, std::chrono::microseconds duration) = 0;
};

class Backend {
 public:
  using Facts = std::map<std::string, std::string>;

  virtual ~Backend() = default;

  // Versions, hardware and the settings in effect: all that may change the bits of a result.
  virtual Facts Environment() const = 0;
  virtual Device& device() = 0;
  // The layout in which its kernels would hand a tensor of this shape to each other.
  virtual Layout UsualLayout(const Shape& shape) const { return RowMajor(shape); }

  // Declines with Unimplemented and a reason. It never hands the work to another backend.
  virtual absl::StatusOr<Kernel> Prepare(const Problem& problem) = 0;

  // Draws from each random generator of the library, on each device of the host.
  virtual absl::StatusOr<v1::DrawRandomStreamsResponse> DrawRandomStreams(uint64_t /*seed*/) {
    return v1::DrawRandomStreamsResponse();
  }
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_BACKEND_H_
