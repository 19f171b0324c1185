zooparity_library(connection
  SOURCES client.cc client_runner.cc endpoint.cc uploads.cc
  DEPS zooparity_app zooparity_terminal)
