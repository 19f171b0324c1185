find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(protos zooparity/v1/report zooparity/v1/service zooparity/v1/suite zooparity/v1/sweep
  zooparity/v1/diff zooparity/v1/options zooparity/v1/selftest
  zooparity/fleet zooparity/program zooparity/trace zooparity/wire)
list(TRANSFORM protos APPEND .proto OUTPUT_VARIABLE proto_files)
list(TRANSFORM protos APPEND .pb.cc OUTPUT_VARIABLE message_sources)
list(TRANSFORM protos APPEND .pb.h OUTPUT_VARIABLE message_headers)
set(service_source zooparity/v1/service.grpc.pb.cc)

add_custom_command(
  OUTPUT ${message_sources} ${message_headers} ${service_source} zooparity/v1/service.grpc.pb.h
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${proto_files}
  COMMAND protobuf::protoc --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} zooparity/v1/service.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${proto_files})

zooparity_library(proto
  SOURCES ${message_sources}
  DEPS absl::status absl::statusor absl::strings absl::str_format protobuf::libprotobuf
       Threads::Threads)
target_include_directories(zooparity_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})

# Apart from the messages, so that workers do not load gRPC.
zooparity_library(grpc SOURCES ${service_source} DEPS zooparity_proto PkgConfig::GRPC)

install(DIRECTORY zooparity/v1 DESTINATION include/zooparity)
install(FILES zooparity/program.proto zooparity/trace.proto DESTINATION include/zooparity)
