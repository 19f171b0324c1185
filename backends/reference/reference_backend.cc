#include "backends/reference/reference_backend.h"

#include <omp.h>

#include <algorithm>
#include <deque>

#include "backends/worker/processor.h"
#include "core/base/status_macros.h"
#include "core/program/program.h"
#include "core/recording/layout.h"
#include "core/recording/tensor_view.h"

namespace zooparity::reference {
namespace {

template <typename Element, typename Byte>
Array<Element> ArrayAt(Byte* buffer, const Shape& shape) {
  return {Nchw(shape), std::span(reinterpret_cast<Element*>(buffer), ElementCount(shape))};
}

// An operand of 16 bits is worked on in a copy, so each result is rounded once.
void Run(void (*compute)(const Call&), const Problem& problem, const Kernel::Buffers& buffers) {
  std::deque<Values> copies;
  Call call{problem.operation};
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    const auto& [shape, type, layout] = problem.inputs[i];
    if (type == DATA_TYPE_I32) {
      call.labels = ArrayAt<const int32_t>(buffers.inputs[i], shape).values;
    } else if (IsNarrow(type)) {
      const TensorView view(type, shape, layout, const_cast<std::byte*>(buffers.inputs[i]));
      call.inputs.push_back({Nchw(shape), copies.emplace_back(view.Read())});
    } else {
      call.inputs.push_back(ArrayAt<const double>(buffers.inputs[i], shape));
    }
  }
  for (size_t i = 0; i < problem.output_shapes.size(); ++i) {
    const Shape& shape = problem.output_shapes[i];
    call.outputs.push_back(IsNarrow(problem.output_types[i])
                               ? Output{Nchw(shape), copies.emplace_back(ElementCount(shape))}
                               : ArrayAt<double>(buffers.outputs[i], shape));
    std::ranges::fill(call.outputs.back().values, 0.0);
  }
  compute(call);
  for (size_t i = 0; i < problem.output_shapes.size(); ++i) {
    const Shape& shape = problem.output_shapes[i];
    if (IsNarrow(problem.output_types[i]))
      TensorView(problem.output_types[i], shape, RowMajor(shape), buffers.outputs[i])
          .Write(call.outputs[i].values);
  }
}

}  // namespace

const Table& AllKernels() {
  static const Table* const table = [] {
    auto* all = new Table;
    for (const auto add :
         {AddActivations, AddAttention, AddBatchNorm, AddBroadcasts, AddConvolutions, AddEmbeddings,
          AddFormulas, AddFusions, AddGroupNorms, AddLosses, AddLrn, AddMatrixProducts,
          AddMovements, AddPooling, AddResampling, AddSoftmax, AddSums}) {
      add(*all);
    }
    return all;
  }();
  return *table;
}

Backend::Facts ReferenceBackend::Environment() const {
  return {{"library", "plain fp64 loops"},
          {"device", ProcessorName()},
          {"threads", std::to_string(omp_get_max_threads())},
          {"strict", device_.padding().strict ? "on" : "off"}};
}

absl::StatusOr<Kernel> ReferenceBackend::Prepare(const Problem& problem) {
  ASSIGN_OR_RETURN(const auto compute, AllKernels().Find(problem.operation.opcode()));
  Kernel kernel{.implementation = "reference",
                .factors = DATA_TYPE_F64,
                .accumulator = DATA_TYPE_F64,
                .deterministic = true};
  for (const Shape& shape : problem.output_shapes) kernel.output_layouts.push_back(RowMajor(shape));
  kernel.run = [compute, problem](const Kernel::Buffers& buffers) {
    Run(compute, problem, buffers);
    return absl::OkStatus();
  };
  return kernel;
}

}  // namespace zooparity::reference
