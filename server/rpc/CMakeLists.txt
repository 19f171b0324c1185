zooparity_library(rpc
  SOURCES guarded_credentials.cc parity_service.cc report_parts.cc
  DEPS zooparity_api zooparity_grpc)
