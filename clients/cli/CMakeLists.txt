find_package(CLI11 CONFIG REQUIRED)

# All that needs no server, so that tests can link it.
zooparity_library(cli
  SOURCES explanation_text.cc finding_text.cc json_report.cc repeat_command.cc shrink.cc
          stream_check.cc summary.cc table.cc
  DEPS zooparity_comparison)

zooparity_program(zooparity FOLDER bin
  SOURCES client.cc compare.cc listings.cc main.cc outcome.cc pack.cc progress_line.cc replay.cc
          runner.cc runs.cc selftest.cc serve.cc uploads.cc
  DEPS zooparity_app zooparity_cli CLI11::CLI11)

# Parsing flags takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
