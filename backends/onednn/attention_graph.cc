#include "backends/onednn/attention_graph.h"

#if DNNL_VERSION_MAJOR >= 3 && defined(ONEDNN_BUILD_GRAPH)

#include <oneapi/dnnl/dnnl_graph.hpp>

#include <utility>
#include <vector>

// The worker must still start with a library that was built without the graph API.
#pragma weak dnnl_graph_add_op
#pragma weak dnnl_graph_compiled_partition_create
#pragma weak dnnl_graph_compiled_partition_destroy
#pragma weak dnnl_graph_compiled_partition_execute
#pragma weak dnnl_graph_graph_create
#pragma weak dnnl_graph_graph_destroy
#pragma weak dnnl_graph_graph_filter
#pragma weak dnnl_graph_graph_finalize
#pragma weak dnnl_graph_graph_get_partition_num
#pragma weak dnnl_graph_graph_get_partitions
#pragma weak dnnl_graph_graph_is_finalized
#pragma weak dnnl_graph_logical_tensor_init
#pragma weak dnnl_graph_logical_tensor_init_with_dims
#pragma weak dnnl_graph_op_add_input
#pragma weak dnnl_graph_op_add_output
#pragma weak dnnl_graph_op_create
#pragma weak dnnl_graph_op_destroy
#pragma weak dnnl_graph_op_set_attr_bool
#pragma weak dnnl_graph_op_set_attr_s64
#pragma weak dnnl_graph_partition_compile
#pragma weak dnnl_graph_partition_destroy
#pragma weak dnnl_graph_partition_get_input_ports
#pragma weak dnnl_graph_partition_get_input_ports_num
#pragma weak dnnl_graph_partition_get_output_ports
#pragma weak dnnl_graph_partition_get_output_ports_num
#pragma weak dnnl_graph_partition_is_supported
#pragma weak dnnl_graph_tensor_create
#pragma weak dnnl_graph_tensor_destroy

namespace zooparity::onednn {
namespace {

using enum Role;
using Kind = dnnl::graph::op::kind;
using Attribute = dnnl::graph::op::attr;
using Memory = KernelBuilder::Memory;
using Tensor = dnnl::graph::logical_tensor;

// Writes the operations of one graph. Each returns its result.
class Pattern {
 public:
  Pattern(KernelBuilder& kernel, const AttentionOperands& operands, float scale)
      : kernel_(kernel), operands_(operands), scale_(Stored(kernel.Scratch(InFp32({1})))) {
    kernel.RunOnHost(
        [scale, memory = memories_.at(scale_.get_id())](const Kernel::Buffers& buffers) {
          *static_cast<float*>(memory.address(buffers)) = scale;
        });
    for (const auto& [role, memory] : operands) stored_.emplace(role, Stored(memory));
    const Dims query = DimsOf(operands.at(kQuery).desc);
    scores_ = {query[0], query[1], query[2], DimsOf(operands.at(kKey).desc)[2]};
  }

  void Forward() {
    const Tensor weights = Virtual(scores_, stored_.at(kQuery).get_data_type());
    dnnl::graph::op softmax(next_id_++, Kind::SoftMax, {Scores()}, {weights});
    graph_.add_op(softmax.set_attr<int64_t>(Attribute::axis, -1));
    Add(Kind::MatMul, {weights, stored_.at(kValue)}, stored_.at(kY));
  }

  void Backward() {
    const Tensor &dy = stored_.at(kDy), &y = stored_.at(kY);
    const Tensor weights = Map(Kind::Exp, {Map(Kind::Subtract, {Scores(), stored_.at(kLogSum)})});
    Multiply(Attribute::transpose_a, Narrowed(weights), dy, stored_.at(kDvalue));
    const Tensor dweights =
        Multiply(Attribute::transpose_b, dy, stored_.at(kValue), Virtual(scores_));

    const Tensor terms = Add(Kind::Multiply, {y, dy}, Virtual(y.get_dims())),
                 offsets = Virtual(stored_.at(kLogSum).get_dims());
    graph_.add_op(dnnl::graph::op(next_id_++, Kind::ReduceSum, {terms}, {offsets})
                      .set_attr<std::vector<int64_t>>(Attribute::axes, {3})
                      .set_attr<bool>(Attribute::keep_dims, true));
    const Tensor excess = Map(Kind::Subtract, {dweights, offsets});
    const Tensor dscores =
        Narrowed(Map(Kind::Multiply, {Map(Kind::Multiply, {weights, excess}), scale_}));
    Add(Kind::MatMul, {dscores, stored_.at(kKey)}, stored_.at(kDquery));
    Multiply(Attribute::transpose_a, dscores, stored_.at(kQuery), stored_.at(kDkey));
  }

  bool Run() {
    graph_.finalize();
    const std::vector<dnnl::graph::partition> partitions = graph_.get_partitions();
    if (partitions.size() != 1 || !partitions[0].is_supported()) return false;
    const std::vector<Tensor> inputs = partitions[0].get_input_ports(),
                              outputs = partitions[0].get_output_ports();
    kernel_.RunOnHost([inputs, outputs, memories = memories_, stream = dnnl::stream(Cpu()),
                       code = partitions[0].compile(inputs, outputs, Cpu())](
                          const Kernel::Buffers& buffers) mutable {
      std::vector<dnnl::graph::tensor> tensors;
      std::vector<const_dnnl_graph_tensor_t> handles;
      for (const std::vector<Tensor>& ports : {inputs, outputs}) {
        for (const Tensor& port : ports)
          handles.push_back(
              tensors.emplace_back(port, Cpu(), memories.at(port.get_id()).address(buffers)).get());
      }
      // The headers' own wrapper calls a function that only the newest releases have.
      dnnl::error::wrap_c_api(dnnl_graph_compiled_partition_execute(
                                  code.get(), stream.get(), inputs.size(), handles.data(),
                                  outputs.size(), &handles[inputs.size()]),
                              "could not run attention");
      stream.wait();
    });
    return true;
  }

 private:
  Tensor Virtual(const Dims& dims, Tensor::data_type type = Tensor::data_type::f32) {
    return {next_id_++, type, dims, Tensor::layout_type::strided};
  }
  Tensor Stored(const Memory& memory) {
    memories_.emplace(next_id_, memory);
    return Virtual(DimsOf(memory.desc), static_cast<Tensor::data_type>(TypeOf(memory.desc)));
  }

  Tensor Add(Kind kind, const std::vector<Tensor>& inputs, const Tensor& result) {
    graph_.add_op({next_id_++, kind, inputs, {result}});
    return result;
  }
  Tensor Map(Kind kind, const std::vector<Tensor>& inputs) {
    return Add(kind, inputs, Virtual(scores_));
  }
  Tensor Multiply(Attribute transposed, const Tensor& a, const Tensor& b, const Tensor& product) {
    graph_.add_op(dnnl::graph::op(next_id_++, Kind::MatMul, {a, b}, {product})
                      .set_attr<bool>(transposed, true));
    return product;
  }
  // The factors of a product have one type.
  Tensor Narrowed(const Tensor& scores) {
    const Tensor::data_type type = stored_.at(kQuery).get_data_type();
    return type == scores.get_data_type() ? scores
                                          : Add(Kind::TypeCast, {scores}, Virtual(scores_, type));
  }

  // What the softmax is taken of.
  Tensor Scores() {
    const Tensor products =
        Multiply(Attribute::transpose_b, stored_.at(kQuery), stored_.at(kKey), Virtual(scores_));
    const Tensor scaled = Map(Kind::Multiply, {products, scale_});
    return operands_.contains(kMask) ? Map(Kind::Add, {scaled, stored_.at(kMask)}) : scaled;
  }

  KernelBuilder& kernel_;
  const AttentionOperands& operands_;
  // Its arithmetic is strict by default.
  dnnl::graph::graph graph_{dnnl::engine::kind::cpu};
  size_t next_id_ = 0;
  // By the id of a tensor.
  std::map<size_t, Memory> memories_;
  const Tensor scale_;
  std::map<Role, Tensor> stored_;
  Dims scores_;
};

}  // namespace

bool RunAttentionGraph(KernelBuilder& kernel, const AttentionOperands& operands, float scale) {
  if (dnnl_graph_graph_create == nullptr) return false;
  try {
    Pattern pattern(kernel, operands, scale);
    operands.contains(kDy) ? pattern.Backward() : pattern.Forward();
    return pattern.Run();
  } catch (const dnnl::error& error) {
    // An earlier release may call a pattern that it does not know invalid.
    if (error.status == dnnl_out_of_memory) throw;
    return false;
  }
}

}  // namespace zooparity::onednn

#else

namespace zooparity::onednn {

bool RunAttentionGraph(KernelBuilder& /*kernel*/, const AttentionOperands& /*operands*/,
                       float /*scale*/) {
  return false;
}

}  // namespace zooparity::onednn

#endif
