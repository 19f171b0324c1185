#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/transformer_kernels.h"

namespace zooparity::cudnn {
namespace {

absl::Status Embed(KernelBuilder& kernel) {
  kernel.Name("cuda:embedding");
  const bool is_backward = kernel.problem().operation.opcode() == EMBEDDING_BACKWARD;
  const Memory indices = kernel.Widened(kernel.RowMajorInput(0)),
               from = kernel.Widened(kernel.RowMajorInput(1)), result = kernel.RowMajorOutput(0);
  if (IsNarrow(result.type)) return absl::UnimplementedError("its embeddings are in fp32");
  if (is_backward) kernel.ThenZero(result);
  const Nchw table(is_backward ? result.shape : from.shape);
  kernel.Then([=, &gpu = kernel.gpu()](const Buffers& buffers) {
    const Lookup lookup{indices.Floats(buffers), indices.shape[0], table.n, table.c};
    return is_backward
               ? CALL(LaunchEmbeddingBackward, gpu.stream(), lookup, gpu.settings().deterministic,
                      from.Floats(buffers), result.Floats(buffers))
               : CALL(LaunchEmbedding, gpu.stream(), lookup, from.Floats(buffers),
                      result.Floats(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddEmbeddings(Table& table) {
  table.Add(EMBEDDING, Embed);
  table.Add(EMBEDDING_BACKWARD, Embed);
}

}  // namespace zooparity::cudnn
