zooparity_library(rpc
  SOURCES guarded_credentials.cc listings.cc parity_service.cc report_parts.cc
  DEPS zooparity_access zooparity_fleet zooparity_grpc)
