find_package(nlohmann_json 3 REQUIRED)
pkg_check_modules(LIBZIP REQUIRED IMPORTED_TARGET GLOBAL libzip)

# ONNX's schema alone: its library knows no opset above that of its own release.
find_path(ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx REQUIRED)
add_custom_command(
  OUTPUT onnx.pb.cc onnx.pb.h
  COMMAND protobuf::protoc -I${ONNX_SCHEMA_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} onnx.proto)

zooparity_library(formats
  SOURCES array.cc array_math.cc changes.cc import.cc json.cc lowering.cc lowering_elementwise.cc
          lowering_layers.cc lowering_movements.cc lowering_weights.cc mxnet_arrays.cc mxnet_import.cc
          mxnet_node.cc mxnet_operators.cc npz.cc onnx.pb.cc onnx_arithmetic.cc onnx_fusions.cc
          onnx_import.cc onnx_layers.cc onnx_movements.cc onnx_operators.cc onnx_roles.cc
          onnx_survey.cc onnx_tensors.cc resizing.cc safetensors.cc tensor_files.cc weights.cc
          zoo_weights.cc
  DEPS zooparity_files zooparity_zoo)
target_link_libraries(zooparity_formats PRIVATE nlohmann_json::nlohmann_json PkgConfig::LIBZIP)
target_include_directories(zooparity_formats SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
