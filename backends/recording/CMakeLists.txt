find_package(Eigen3 3.4 REQUIRED NO_MODULE)
pkg_check_modules(LIBDEFLATE REQUIRED IMPORTED_TARGET libdeflate)

zooparity_library(recording
  SOURCES checksum.cc fingerprint.cc half.cc layout.cc machine_memory.cc naming.cc recording.cc
          recording_file.cc shared_memory.cc tensor_view.cc
  DEPS zooparity_graph OpenMP::OpenMP_CXX PkgConfig::XXHASH)
target_link_libraries(zooparity_recording PRIVATE Eigen3::Eigen PkgConfig::LIBDEFLATE)
target_compile_options(zooparity_recording PRIVATE -O3)

# Apart, since neither the workers nor the judge read the file's own structure.
zooparity_library(trace
  SOURCES trace_file.cc trace_step.cc
  DEPS zooparity_files zooparity_recording)
