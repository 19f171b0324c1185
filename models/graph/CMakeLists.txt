zooparity_library(graph
  SOURCES attention_fusion.cc compile.cc derivatives.cc formula_gradient.cc graph.cc
          graph_builder.cc loss_choice.cc optimizer.cc tied_gradients.cc
  DEPS zooparity_program)
