zooparity_library(graph
  SOURCES compile.cc derivatives.cc formula_gradient.cc graph.cc graph_builder.cc loss_choice.cc
          optimizer.cc tied_gradients.cc
  DEPS zooparity_program)
