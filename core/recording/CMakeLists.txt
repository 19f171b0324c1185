zooparity_library(recording
  SOURCES fingerprint.cc layout.cc naming.cc recording.cc recording_file.cc tensor_view.cc
          trace_file.cc trace_step.cc
  DEPS zooparity_program PkgConfig::XXHASH)
set_source_files_properties(fingerprint.cc layout.cc tensor_view.cc
  PROPERTIES COMPILE_OPTIONS -O3)
