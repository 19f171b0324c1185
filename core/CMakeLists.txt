add_subdirectory(base)
add_subdirectory(program)
add_subdirectory(recording)
