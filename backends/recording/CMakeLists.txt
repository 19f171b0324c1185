zooparity_library(recording
  SOURCES fingerprint.cc layout.cc recording.cc shared_memory.cc tensor_view.cc
  DEPS zooparity_graph OpenMP::OpenMP_CXX)
target_compile_options(zooparity_recording PRIVATE -O3)
