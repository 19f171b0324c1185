find_package(CLI11 CONFIG REQUIRED)

zooparity_library(flags
  SOURCES ci_labels.cc command.cc gate_flags.cc shared_flags.cc
  DEPS zooparity_outputs zooparity_suite)
target_link_libraries(zooparity_flags PRIVATE CLI11::CLI11)

# Parsing flags takes no time, but optimising CLI11 does.
set_source_files_properties(command.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
