pkg_check_modules(LIBDEFLATE REQUIRED IMPORTED_TARGET libdeflate)

zooparity_library(base
  SOURCES address.cc installation.cc
          channel.cc checksum.cc file.cc files.cc json.cc key_values.cc machine_memory.cc names.cc
          serve_requests.cc shared_memory.cc staged_file.cc text_file.cc text_table.cc
  DEPS zooparity_proto OpenMP::OpenMP_CXX)
target_link_libraries(zooparity_base PRIVATE PkgConfig::LIBDEFLATE)
set_source_files_properties(names.cc PROPERTIES
  COMPILE_DEFINITIONS ZOOPARITY_VERSION="${PROJECT_VERSION}")
