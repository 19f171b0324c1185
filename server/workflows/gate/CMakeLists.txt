zooparity_library(gate SOURCES baseline.cc case_result.cc result_files.cc DEPS zooparity_runner)
