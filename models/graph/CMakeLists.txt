zooparity_library(graph
  SOURCES compile.cc derivatives.cc graph.cc graph_builder.cc loss_choice.cc tied_gradients.cc
  DEPS zooparity_program)
