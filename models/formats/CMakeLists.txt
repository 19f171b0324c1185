add_subdirectory(tensors)
add_subdirectory(lowering)
add_subdirectory(onnx)
add_subdirectory(mxnet)

zooparity_library(formats SOURCES import.cc DEPS zooparity_mxnet zooparity_onnx)
