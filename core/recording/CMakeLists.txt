zooparity_library(recording
  SOURCES faults.cc fingerprint.cc first_reproducer_format.cc layout.cc naming.cc recording.cc
          reproducer.cc schedule.cc tensor_view.cc trace_checks.cc trace_file.cc
  DEPS zooparity_program PkgConfig::XXHASH)
set_source_files_properties(fingerprint.cc layout.cc tensor_view.cc
  PROPERTIES COMPILE_OPTIONS -O3)
