add_library(zooparity_status INTERFACE)
target_link_libraries(zooparity_status INTERFACE
  absl::status absl::statusor absl::strings absl::str_format)
