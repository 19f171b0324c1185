zooparity_library(connection
  SOURCES client.cc client_runner.cc endpoint.cc session.cc suite_submission.cc uploads.cc
  DEPS zooparity_app zooparity_terminal)
