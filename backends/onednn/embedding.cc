#include <algorithm>

#include "backends/onednn/kernel_builder.h"
#include "backends/worker/embedding_rows.h"

// The library leaves these to the frameworks.

namespace zooparity::onednn {
namespace {

using Memory = KernelBuilder::Memory;

// The rows of the result start as zeros. Each index then adds one row of the input to one of those.
template <bool kIsBackward>
void AddRows(KernelBuilder& kernel) {
  const Shape &from = kernel.input_shape(1), &to = kernel.output_shape(0);
  const Memory indices = kernel.Widened(0), source = kernel.Widened(1);
  kernel.Name("plain:embedding");
  kernel.RunInFp32(0, [=](const Kernel::Buffers& buffers, float* result) {
    const auto* const picks = static_cast<const float*>(indices.address(buffers));
    const auto* const rows = static_cast<const float*>(source.address(buffers));
    const int64_t features = Nchw(to).c;
    std::fill_n(result, ElementCount(to), 0.0F);
    for (int64_t n = 0; n < (kIsBackward ? from : to)[0]; ++n) {
      const std::optional<int64_t> row = RowAt(picks[n], (kIsBackward ? to : from)[0]);
      if (!row) continue;
      const float* const term = rows + (kIsBackward ? n : *row) * features;
      float* const sum = result + (kIsBackward ? *row : n) * features;
      std::transform(term, term + features, sum, sum, std::plus());
    }
  });
}

}  // namespace

void AddEmbeddings(Table& table) {
  table.Add(EMBEDDING, AddRows<false>);
  table.Add(EMBEDDING_BACKWARD, AddRows<true>);
}

}  // namespace zooparity::onednn
