zooparity_library(access
  SOURCES access.cc request_policy.cc token_socket.cc
  DEPS zooparity_runs OpenSSL::Crypto)
