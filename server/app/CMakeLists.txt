find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)
zooparity_library(app
  SOURCES address.cc service.cc
  DEPS zooparity_metrics zooparity_rpc ${GRPC_REFLECTION_LIBRARY})
