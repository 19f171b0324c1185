#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_LOOKAHEAD_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_LOOKAHEAD_H_

#include <algorithm>

#include "judge/executors/gpu/table.h"

namespace zooparity::gpu_audit {

// A check needs so many registers that few threads run at once, and each would wait for memory in
// every row. This has the rows that it reads next brought into the cache. It changes no result.
class Lookahead {
 public:
  Lookahead() = default;
  // `sums` is null, or has an element for each of the result's, in the same order.
  Lookahead(const Table& result, const audit::Pair* sums) : sums_(sums) { Add(result, result); }

  // It takes no notice of a table that is laid out otherwise than the result.
  void Add(const Table& table, const Table& result) {
    if (count_ < kMostTables && table.rows() == result.rows() && table.c == result.c &&
        table.row_stride == result.c && table.channel_stride == 1)
      tables_[count_++] = table.values;
  }

  // For a thread that is at this element of the result, and goes on down its column.
  ZOOPARITY_KERNEL void From(const Table& result, int row, int column) const {
    const int index = std::min(row + kRowsAhead, result.rows() - 1) * result.c + column;
    for (const float* const table : tables_) {
      if (table != nullptr) Prefetch(table + index);
    }
    if (sums_ != nullptr) Prefetch(sums_ + index);
  }

 private:
  static constexpr int kMostTables = 4, kRowsAhead = 2;

  ZOOPARITY_KERNEL static void Prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.L1 [%0];" : : "l"(address));
#endif
  }

  const float* tables_[kMostTables] = {};
  int count_ = 0;
  const audit::Pair* sums_ = nullptr;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_LOOKAHEAD_H_
