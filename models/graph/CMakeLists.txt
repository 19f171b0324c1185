zooparity_library(graph
  SOURCES axis_map.cc compile.cc derivatives.cc excerpt.cc formula.cc graph.cc
          graph_builder.cc loss_choice.cc program.cc program_writer.cc shape.cc signature.cc sizes.cc
  DEPS zooparity_proto)
