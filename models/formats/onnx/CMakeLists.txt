# ONNX's schema alone: its library knows no opset above that of its own release.
find_path(ONNX_SCHEMA_DIR onnx.proto PATH_SUFFIXES onnx REQUIRED)
add_custom_command(
  OUTPUT onnx.pb.cc onnx.pb.h
  COMMAND protobuf::protoc -I${ONNX_SCHEMA_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} onnx.proto)

zooparity_library(onnx
  SOURCES arithmetic.cc attention.cc einsum.cc external_path.cc formulas.cc functions.cc fusions.cc
          import.cc indexing.cc inputs.cc layers.cc masks.cc movements.cc operators.cc roles.cc
          survey.cc tensors.cc whole_numbers.cc
  DEPS zooparity_lowering)
target_sources(zooparity_onnx PRIVATE onnx.pb.cc)
target_include_directories(zooparity_onnx SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
