add_library(zooparity_backend INTERFACE)
target_link_libraries(zooparity_backend INTERFACE zooparity_recording)

add_subdirectory(faults)
add_subdirectory(worker)
add_subdirectory(reference)
add_subdirectory(onednn)
add_subdirectory(cudnn)
