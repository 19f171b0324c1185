zooparity_library(graph
  SOURCES axis_map.cc compile.cc derivatives.cc excerpt.cc formula.cc fusion.cc graph.cc
          graph_builder.cc loss_choice.cc mixed_precision.cc program.cc program_writer.cc
          rewriter.cc shape.cc signature.cc sizes.cc tied_gradients.cc
  DEPS zooparity_proto)
