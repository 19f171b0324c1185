zooparity_library(mxnet
  SOURCES import.cc node.cc operators.cc
  DEPS zooparity_lowering)
