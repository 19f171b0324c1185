zooparity_library(graph
  SOURCES compile.cc derivatives.cc graph.cc graph_builder.cc program.cc program_writer.cc shape.cc
  DEPS zooparity_proto)
