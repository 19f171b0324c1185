find_package(Eigen3 3.4 REQUIRED NO_MODULE)

zooparity_library(recording
  SOURCES fingerprint.cc half.cc layout.cc naming.cc recording.cc recording_file.cc tensor_view.cc
          trace_file.cc trace_step.cc
  DEPS zooparity_program PkgConfig::XXHASH)
target_link_libraries(zooparity_recording PRIVATE Eigen3::Eigen)
set_source_files_properties(fingerprint.cc half.cc layout.cc tensor_view.cc
  PROPERTIES COMPILE_OPTIONS -O3)
