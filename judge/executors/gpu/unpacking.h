#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_UNPACKING_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_UNPACKING_H_

#include <cstddef>

#include "core/program/program.h"
#include "judge/executors/gpu/tensors.h"
#include "judge/executors/gpu/workspace.h"

// From a side's buffers on the GPU to the tables that rules read.

namespace zooparity::gpu_audit {

struct Unpacked {
  // It has no values for a tensor that the GPU does not take.
  Table table;
  // On the host, once the tensor has been unpacked.
  const Flaws* flaws = nullptr;
};

// Whether a table can hold the tensor.
bool FitsTable(const Manifest& manifest, TensorId id);

// Adds the kernels that fill a new table from `buffer`, which only the chain's next two stages
// read. If the tensor repeats one row or one channel, the table holds only that.
Unpacked Unpack(Chain chain, Workspace& workspace, const Manifest& manifest, TensorId id,
                const std::byte* buffer);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_UNPACKING_H_
