zooparity_library(request
  SOURCES data.cc fields.cc request.cc workload.cc
  DEPS zooparity_formats zooparity_inputs)
