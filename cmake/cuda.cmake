# Sets zooparity_has_cuda, and then zooparity_kernels(TARGET TYPE file...) makes a library of kernels.

option(ZOOPARITY_CUDA "Build for NVIDIA GPUs if the CUDA toolkit is found" ON)

if(ZOOPARITY_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
set(zooparity_has_cuda ${CUDAToolkit_FOUND})
if(NOT zooparity_has_cuda)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # The driver compiles the PTX for any other GPU.
  set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90-real)
endif()
# Each program names the runtime that it wants.
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
# CMake knows this from 3.25.2 on, and Debian 12 has 3.25.1.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_EXTENSIONS OFF)

function(zooparity_kernels target)
  add_library(${target} ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    --Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers,-Werror)
endfunction()
