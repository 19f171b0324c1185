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
  # Each also serves the later GPUs of its major version. For any other GPU the driver compiles the
  # PTX, but only a driver that is as new as the toolkit does.
  set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90-real)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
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
    --threads=0 --Werror=all-warnings
    -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers,-Werror)
endfunction()
