zooparity_library(request
  SOURCES data.cc request.cc workload.cc
  DEPS zooparity_formats zooparity_inputs)
