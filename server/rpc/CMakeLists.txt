zooparity_library(rpc
  SOURCES listings.cc parity_service.cc report_parts.cc request_policy.cc
  DEPS zooparity_grpc zooparity_runs)
