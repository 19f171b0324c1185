zooparity_library(recording
  SOURCES fingerprint.cc layout.cc machine_memory.cc naming.cc recording.cc recording_file.cc shared_memory.cc
          tensor_view.cc
  DEPS zooparity_graph OpenMP::OpenMP_CXX PkgConfig::XXHASH)
target_compile_options(zooparity_recording PRIVATE -O3)
