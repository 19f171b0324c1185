zooparity_library(rpc
  SOURCES guarded_credentials.cc listings.cc missing_files.cc parity_service.cc report_parts.cc
  DEPS zooparity_access zooparity_fleet zooparity_grpc)
