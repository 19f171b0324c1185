zooparity_library(report_common
  SOURCES cases.cc repeat_command.cc table.cc
  DEPS zooparity_verdict)
