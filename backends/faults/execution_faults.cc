// Faults of memory, threads and launches. None is simulated: the bad access really happens.

#include <unistd.h>

#include <algorithm>
#include <future>
#include <latch>

#include "backends/faults/fault_kind.h"
#include "core/base/status_macros.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

// One store of the widest vector.
constexpr size_t kStrayBytes = 64;

bool WholeOperation(const Place& place) { return place.output == 0; }

absl::Status WriteToNowhere(const Strike& strike) { return strike.device.Signal(nullptr, 0); }

absl::Status LaunchNothing(const Strike& strike) { return strike.device.Occupy(0, {}); }

absl::Status Hang(const Strike& /*strike*/) {
  while (true) pause();
}

absl::Status WritePastOutput(const Strike& strike) {
  RETURN_IF_ERROR(strike.RunHealthy());
  return strike.device.Fill(strike.victim_buffer() + Strike::BytesOf(strike.victim()), kStrayBytes,
                            0);
}

absl::Status WritePastWorkspace(const Strike& strike) {
  RETURN_IF_ERROR(strike.RunHealthy());
  return strike.device.Fill(
      strike.buffers.workspaces.back() + strike.healthy.workspace_bytes.back(), kStrayBytes, 0);
}

absl::Status ReadPastInput(const Strike& strike) {
  ASSIGN_OR_RETURN(const Device::Memory sink, strike.device.Allocate(sizeof(uint64_t)));
  RETURN_IF_ERROR(strike.device.AddFingerprint(
      strike.buffers.inputs[0], Strike::BytesOf(strike.problem.inputs[0]) + kStrayBytes,
      reinterpret_cast<uint64_t*>(sink.get())));
  RETURN_IF_ERROR(strike.device.Finish());
  return strike.RunHealthy();
}

bool IsReadLater(const Place& place) {
  return std::ranges::any_of(place.program->operations(), [&](const Operation& consumer) {
    return std::ranges::count(consumer.inputs(), place.id()) > 0;
  });
}

absl::Status LeaveToConsumers(const Strike& strike) { return strike.RunHealthy(); }

absl::Status WriteToInput(const Strike& strike, int input) {
  RETURN_IF_ERROR(strike.RunHealthy());
  return strike.device.Fill(const_cast<std::byte*>(strike.buffers.inputs[input]),
                            SizeOf(strike.problem.inputs[input].type), 0x3f);
}

// A pooling gradient may never look at its first two inputs. And the first term of a sum may be a
// momentum that is still zero, and so the same in every layout.
int RacedInput(const Operation& operation) {
  if (operation.opcode() == MAX_POOL_BACKWARD || operation.opcode() == AVERAGE_POOL_BACKWARD)
    return 2;
  return operation.opcode() == WEIGHTED_SUM && operation.inputs_size() > 1 ? 1 : 0;
}

// Batch norm's gradient spans two phases, so a fault in its input has no one place.
bool ReadsAnImage(const Place& place) {
  const Operation& operation = place.operation();
  const Shape shape = ShapeOf(place.program->tensors(operation.inputs(RacedInput(operation))));
  const Nchw input(shape);
  return place.output == 0 && operation.opcode() != BATCH_NORM_BACKWARD &&
         operation.opcode() != BATCH_NORM_RELU_BACKWARD && shape.size() == 4 && input.c > 1 &&
         input.pixels() > 1;
}

// Blocked or channels last for a plain tensor, and plain for any other.
Layout OtherLayout(const Problem::Operand& operand) {
  constexpr int64_t kBlock = 8;
  Layout plain = RowMajor(operand.shape);
  if (!SameLayout(operand.shape, operand.layout, plain)) return plain;
  if (operand.shape[1] % kBlock != 0) return ChannelsLast(operand.shape);
  Layout::Block& block = *plain.add_blocks();
  block.set_axis(1);
  block.set_size(kBlock);
  return LayoutLike(plain, operand.shape);
}

// A second thread converts an input in place while the kernel reads it. Afterwards the input is
// converted back, so nothing but the kernel's result shows that it happened.
absl::Status RaceOnLayout(const Strike& strike) {
  constexpr size_t kPieces = 4;
  const int index = RacedInput(strike.problem.operation);
  const Problem::Operand& input = strike.problem.inputs[index];
  auto* const buffer = const_cast<std::byte*>(strike.buffers.inputs[index]);
  ASSIGN_OR_RETURN(const std::vector<std::byte> original, strike.Download(input, buffer));
  ASSIGN_OR_RETURN(const Values values, strike.Input(index));
  std::vector<std::byte> converted = original;
  TensorView(input.type, input.shape, OtherLayout(input), converted.data()).Write(values);

  std::latch under_way(1);
  std::future<absl::Status> rival = std::async(std::launch::async, [&] {
    absl::Status status;
    for (size_t piece = 0; piece < kPieces; ++piece) {
      const size_t begin = converted.size() * piece / kPieces,
                   end = converted.size() * (piece + 1) / kPieces;
      status.Update(strike.device.Copy(&converted[begin], buffer + begin, end - begin));
      if (piece == 0) under_way.count_down();
    }
    return status;
  });
  under_way.wait();
  RETURN_IF_ERROR(strike.RunHealthy());
  RETURN_IF_ERROR(rival.get());
  RETURN_IF_ERROR(strike.device.Copy(original.data(), buffer, original.size()));
  return strike.device.Finish();
}

}  // namespace

std::vector<FaultKind> ExecutionFaults() {
  return {
      {"layout-race", ReadsAnImage, RaceOnLayout},
      {.name = "clobbered-input",
       .fits = IsReadLater,
       .strike = LeaveToConsumers,
       .in_consumer = WriteToInput},
      {"overrun", Anywhere, WritePastOutput},
      {.name = "workspace-overrun",
       .fits = WholeOperation,
       .strike = WritePastWorkspace,
       .needs = FaultKind::Needs::kWorkspace},
      {.name = "overread", .fits = WholeOperation, .strike = ReadPastInput, .only_reads = true},
      {"sticky-fault", WholeOperation, WriteToNowhere},
      {"bad-launch", WholeOperation, LaunchNothing},
      {"hang", WholeOperation, Hang},
  };
}

}  // namespace zooparity
