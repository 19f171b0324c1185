zooparity_library(rpc
  SOURCES access.cc address.cc guarded_credentials.cc listings.cc parity_service.cc report_parts.cc
          request_policy.cc routes.cc web_server.cc
  DEPS zooparity_fleet zooparity_grpc zooparity_metrics zooparity_pages OpenSSL::SSL
       PkgConfig::HTTPLIB)
