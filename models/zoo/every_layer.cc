#include "models/zoo/every_layer.h"

#include <utility>

#include "core/base/status_macros.h"

namespace zooparity {

absl::StatusOr<Graph> Build(const EveryLayer& /*model*/, const ModelSize& size) {
  constexpr GraphBuilder::Fan kFan = GraphBuilder::Fan::kIn;
  GraphBuilder builder(size.ImageShape());
  NodeId stem =
      builder.Convolution("stem.conv", GraphBuilder::kImages, {16, Padded(3), true, kFan});
  stem = builder.MaxPool("stem.pool", builder.Relu("stem.relu", stem), Padded(3, 2));

  // 12 channels end inside a block of 8 or 16.
  const NodeId offset = builder.Convolution("offset.conv", stem, {12, Padded(1), true, kFan});
  NodeId x = Activate(builder, "offset", "", offset);
  x = builder.Dropout("offset.dropout", x, size.DropoutOr(0.25));
  x = builder.Concat("block.concat", {x, stem});
  x = builder.Add("block.add",
                  {x, builder.Convolution("block.conv", x, {28, Padded(3), false, kFan})});
  x = builder.AveragePool("block.pool", x, Padded(3, 2));
  x = builder.Flatten("head.flatten", builder.GlobalAveragePool("head.pool", x));
  builder.Dense("head.dense", x, size.classes);

  ASSIGN_OR_RETURN(Graph graph, std::move(builder).Finish());
  // A mean far from zero is what tells a careless variance from a careful one.
  graph.nodes[offset].parameters[1].initializer = {Initializer::Kind::kConstant, 100};
  return graph;
}

}  // namespace zooparity
