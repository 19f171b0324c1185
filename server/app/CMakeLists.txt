find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)

# gRPC answers health checks itself, but reflection can describe only messages that are linked in.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
add_custom_command(
  OUTPUT grpc/health/v1/health.pb.cc grpc/health/v1/health.pb.h
  COMMAND protobuf::protoc -I${GRPC_PROTO_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          grpc/health/v1/health.proto)

zooparity_library(app
  SOURCES service.cc grpc/health/v1/health.pb.cc
  DEPS zooparity_rpc zooparity_web ${GRPC_REFLECTION_LIBRARY})
target_include_directories(zooparity_app SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
