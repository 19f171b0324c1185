find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)

add_custom_command(
  OUTPUT grpc/health/v1/health.pb.cc grpc/health/v1/health.pb.h
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          grpc/health/v1/health.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/grpc/health/v1/health.proto)

zooparity_library(app
  SOURCES service.cc grpc/health/v1/health.pb.cc
  DEPS zooparity_rpc zooparity_web ${GRPC_REFLECTION_LIBRARY})
target_include_directories(zooparity_app SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
