add_subdirectory(graph)
add_subdirectory(zoo)
add_subdirectory(inputs)
add_subdirectory(formats)
