zooparity_library(outputs
  SOURCES outcome.cc output_file.cc outputs.cc paced_writer.cc pushgateway.cc
  DEPS zooparity_ci_reports zooparity_connection zooparity_gate PkgConfig::HTTPLIB)
