find_package(nlohmann_json 3 REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)

zooparity_library(tensors
  SOURCES array.cc array_math.cc json.cc mxnet_arrays.cc npz.cc safetensors.cc snapshot.cc
          snapshot_config.cc tensor_files.cc weights.cc zoo_weights.cc
  DEPS zooparity_zoo)
target_link_libraries(zooparity_tensors PUBLIC nlohmann_json::nlohmann_json PRIVATE PkgConfig::LIBZIP)
