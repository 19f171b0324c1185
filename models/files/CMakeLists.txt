zooparity_library(files
  SOURCES file.cc files.cc staged_file.cc text_file.cc text_table.cc
  DEPS zooparity_status)
