#include "backends/reference/reference_backend.h"

#include <omp.h>

#include <algorithm>

#include "backends/recording/layout.h"
#include "proto/status_macros.h"

namespace zooparity::reference {
namespace {

template <typename Element, typename Byte>
Array<Element> ArrayAt(Byte* buffer, const Shape& shape) {
  return {Nchw(shape), std::span(reinterpret_cast<Element*>(buffer), ElementCount(shape))};
}

Call CallOf(const Problem& problem, const Kernel::Buffers& buffers) {
  Call call{problem.operation};
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    const Problem::Operand& input = problem.inputs[i];
    if (input.type == DATA_TYPE_I32) {
      call.labels = ArrayAt<const int32_t>(buffers.inputs[i], input.shape).values;
    } else {
      call.inputs.push_back(ArrayAt<const double>(buffers.inputs[i], input.shape));
    }
  }
  for (size_t i = 0; i < problem.output_shapes.size(); ++i) {
    call.outputs.push_back(ArrayAt<double>(buffers.outputs[i], problem.output_shapes[i]));
    std::ranges::fill(call.outputs.back().values, 0.0);
  }
  return call;
}

}  // namespace

ReferenceBackend::ReferenceBackend(bool strict) : device_(strict) {
  for (const auto add :
       {AddActivations, AddBatchNorm, AddBroadcasts, AddConvolutions, AddLosses, AddLrn,
        AddMatrixProducts, AddMovements, AddPooling, AddResampling, AddSoftmax, AddSums}) {
    add(table_);
  }
}

Backend::Facts ReferenceBackend::Environment() const {
  return {{"library", "plain fp64 loops"},
          {"device", ProcessorName()},
          {"threads", std::to_string(omp_get_max_threads())},
          {"strict", device_.padding().strict ? "on" : "off"}};
}

absl::StatusOr<Kernel> ReferenceBackend::Prepare(const Problem& problem) {
  ASSIGN_OR_RETURN(const auto compute, table_.Find(problem.operation.opcode()));
  Kernel kernel{
      .implementation = "reference", .precision = v1::PRECISION_FP64, .deterministic = true};
  for (const Shape& shape : problem.output_shapes) kernel.output_layouts.push_back(RowMajor(shape));
  kernel.run = [compute, problem](const Kernel::Buffers& buffers) {
    compute(CallOf(problem, buffers));
    return absl::OkStatus();
  };
  return kernel;
}

}  // namespace zooparity::reference
