zooparity_library(terminal
  SOURCES exit.cc progress_line.cc standard_output.cc
  DEPS zooparity_runner)
