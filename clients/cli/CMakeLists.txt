find_package(CLI11 CONFIG REQUIRED)

zooparity_library(report_writers
  SOURCES json_report.cc summary.cc table.cc
  DEPS zooparity_comparison)

zooparity_program(zooparity FOLDER bin
  SOURCES client.cc compare.cc listings.cc main.cc outcome.cc pack.cc progress_line.cc runs.cc
          serve.cc
  DEPS zooparity_app zooparity_report_writers CLI11::CLI11)
# Parsing flags takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
