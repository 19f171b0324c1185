zooparity_library(access
  SOURCES access.cc cross_site.cc request_policy.cc ticket.cc token_socket.cc
  DEPS zooparity_runs OpenSSL::Crypto)
