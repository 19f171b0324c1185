#include "backends/reference/families.h"
#include "backends/worker/embedding_rows.h"

namespace zooparity::reference {
namespace {

void Forward(const Call& call) {
  const Input &indices = call.inputs[0], &weight = call.inputs[1];
  for (int64_t n = 0; n < indices.size(); ++n) {
    const std::optional<int64_t> row = RowAt(indices[n], weight.shape.n);
    for (int64_t c = 0; row && c < weight.shape.c; ++c) call.outputs[0](n, c) = weight(*row, c);
  }
}

void Backward(const Call& call) {
  const Input &indices = call.inputs[0], &dy = call.inputs[1];
  const Output& dweight = call.outputs[0];
  for (int64_t n = 0; n < indices.size(); ++n) {
    const std::optional<int64_t> row = RowAt(indices[n], dweight.shape.n);
    for (int64_t c = 0; row && c < dy.shape.c; ++c) dweight(*row, c) += dy(n, c);
  }
}

}  // namespace

void AddEmbeddings(Table& table) {
  table.Add(EMBEDDING, Forward);
  table.Add(EMBEDDING_BACKWARD, Backward);
}

}  // namespace zooparity::reference
