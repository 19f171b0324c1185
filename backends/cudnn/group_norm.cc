#include <map>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "backends/cudnn/formula.h"
#include "backends/cudnn/graph_stage.h"
#include "backends/cudnn/transformer_kernels.h"
#include "core/program/operations.h"

// Layer, RMS and group norm. cuDNN's engines give and take the inverse of the deviation, and not
// the variance. Where it has none, a kernel of our own runs.

namespace zooparity::cudnn {
namespace {

using enum Role;
using Ports = std::map<Role, GraphObject::Attribute>;

class Norm {
 public:
  explicit Norm(KernelBuilder& kernel)
      : kernel_(kernel),
        operation_(kernel.problem().operation),
        epsilon_(operation_.attributes().epsilon()) {
    int index = 0;
    for (const OperandInfo& input : InputsOf(operation_))
      operands_[input.role] = kernel.RowMajorInput(index++);
    index = 0;
    for (const OperandInfo& output : OutputsOf(operation_))
      operands_[output.role] = kernel.RowMajorOutput(index++);
  }

  absl::Status Forward() {
    const auto epsilon = static_cast<float>(epsilon_);
    GraphObject norm(CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR);
    ASSIGN_OR_RETURN(const GraphObject scalar, graph_.Scalar(epsilon));
    norm.Set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_TYPE_NORM_MODE, Mode())
        .Set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_TYPE_NORM_FWD_PHASE,
             CUDNN_NORM_FWD_TRAINING)
        .SetObject(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, scalar);
    const absl::Status added =
        ThenEngine(norm, {{kX, CUDNN_ATTR_OPERATION_NORM_FWD_XDESC},
                          {kGamma, CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC},
                          {kBeta, CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC},
                          {kY, CUDNN_ATTR_OPERATION_NORM_FWD_YDESC},
                          {kMean, CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC},
                          {kVariance, CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC}});
    if (absl::IsUnimplemented(added)) return ThenOwnKernels();
    RETURN_IF_ERROR(added);
    const Memory& variance = operands_.at(kVariance);
    return ThenEvaluate(kernel_, absl::StrCat("1 x0 x0 * / ", NumberWord(epsilon), " - 0 max"),
                        {variance}, variance);
  }

  absl::Status Backward() {
    const Memory& variance = operands_.at(kVariance);
    const Memory& inverse = operands_[kInverseDeviation] =
        kernel_.Scratch(variance.shape, variance.layout);
    RETURN_IF_ERROR(ThenEvaluate(kernel_, absl::StrCat("1 x0 ", NumberWord(epsilon_), " + sqrt /"),
                                 {variance}, inverse));
    GraphObject norm(CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR);
    norm.Set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, Mode());
    const absl::Status added =
        ThenEngine(norm, {{kX, CUDNN_ATTR_OPERATION_NORM_BWD_XDESC},
                          {kDy, CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC},
                          {kGamma, CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC},
                          {kMean, CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC},
                          {kInverseDeviation, CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC},
                          {kDx, CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC},
                          {kDgamma, CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC},
                          {kDbeta, CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC}});
    return absl::IsUnimplemented(added) ? ThenOwnKernels() : added;
  }

 private:
  cudnnBackendNormMode_t Mode() const {
    if (!operands_.contains(kMean)) return CUDNN_RMS_NORM;
    if (operation_.opcode() == LAYER_NORM || operation_.opcode() == LAYER_NORM_BACKWARD)
      return CUDNN_LAYER_NORM;
    return Nchw(operands_.at(kX).shape).h == 1 ? CUDNN_INSTANCE_NORM : CUDNN_GROUP_NORM;
  }

  absl::Status ThenEngine(GraphObject& norm, const Ports& ports) {
    for (const auto& [role, port] : ports) {
      if (!operands_.contains(role)) continue;
      // Without pixels the two layouts are the same, and the engines expect these strides.
      const Memory& memory = operands_.at(role);
      const Shape shape = memory.Lengths();
      const Layout layout = Nchw(shape).pixels() == 1 ? ChannelsLast(shape) : RowMajor(shape);
      ASSIGN_OR_RETURN(const GraphObject tensor, graph_.Tensor(memory.As(shape, layout)));
      norm.SetObject(port, tensor);
    }
    absl::Status status = norm.Finalize().status();
    graph_.Append(norm);
    if (status.ok()) status = ThenExecuteShared(kernel_, graph_, ":norm");
    return status.ok() || absl::IsResourceExhausted(status)
               ? status
               : absl::UnimplementedError(status.message());
  }

  absl::Status ThenOwnKernels() {
    kernel_.Name("cuda:norm");
    kernel_.Then([all = operands_, epsilon = epsilon_,
                  stream = kernel_.gpu().stream()](const Buffers& buffers) {
      const auto floats = [&](Role role) {
        return all.contains(role) ? all.at(role).Floats(buffers) : nullptr;
      };
      const auto typed = [&](Role role) { return all.at(role).Typed(buffers); };
      const Shape& x = all.at(kX).shape;
      const int64_t groups = ElementCount(all.at(kVariance).shape);
      const GroupNorm norm{.groups = groups,
                           .length = ElementCount(x) / groups,
                           .pixels = Nchw(x).w,
                           .scales = ElementCount(all.at(kGamma).shape),
                           .epsilon = epsilon,
                           .x = typed(kX),
                           .gamma = floats(kGamma),
                           .mean = floats(kMean),
                           .variance = floats(kVariance)};
      if (all.contains(kY)) return CALL(LaunchGroupNorm, stream, norm, floats(kBeta), typed(kY));
      RETURN_IF_ERROR(CALL(LaunchGroupNormBackward, stream, norm, typed(kDy), typed(kDx)));
      return CALL(LaunchAffineGradients, stream, norm, typed(kDy), floats(kDgamma), floats(kDbeta));
    });
    return absl::OkStatus();
  }

  KernelBuilder& kernel_;
  const Operation& operation_;
  const double epsilon_;
  std::map<Role, Memory> operands_;
  OperationGraph graph_;
};

absl::Status Forward(KernelBuilder& kernel) { return Norm(kernel).Forward(); }
absl::Status Backward(KernelBuilder& kernel) { return Norm(kernel).Backward(); }

}  // namespace

void AddGroupNorms(Table& table) {
  for (const Opcode opcode : {LAYER_NORM, RMS_NORM, GROUP_NORM}) table.Add(opcode, Forward);
  for (const Opcode opcode : {LAYER_NORM_BACKWARD, RMS_NORM_BACKWARD, GROUP_NORM_BACKWARD})
    table.Add(opcode, Backward);
}

}  // namespace zooparity::cudnn
