pkg_check_modules(WEB REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75 gnutls libdeflate)

zooparity_library(rpc
  SOURCES access.cc address.cc guarded_credentials.cc listings.cc parity_service.cc report_parts.cc
          request_policy.cc routes.cc token_socket.cc web_server.cc
  DEPS zooparity_fleet zooparity_grpc zooparity_metrics zooparity_pages OpenSSL::Crypto PkgConfig::WEB)
