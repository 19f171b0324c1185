# Sets cudnn_library and cudnn_include. It looks in CUDNN_ROOT, the CUDA toolkit, the system, and
# last in the wheel that pip has installed for the `python3` on the PATH.

set(CUDNN_ROOT "" CACHE PATH "Where to look for cuDNN first")

execute_process(
  COMMAND python3 -c "import importlib.metadata, sys
print(importlib.metadata.distribution(sys.argv[1]).locate_file('nvidia/cudnn'))"
          nvidia-cudnn-cu${CUDAToolkit_VERSION_MAJOR}
  OUTPUT_VARIABLE cudnn_wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)

# By its versioned name, since a wheel has no link without a version.
find_library(cudnn_library libcudnn.so.9
  HINTS ${CUDNN_ROOT} ${CUDAToolkit_LIBRARY_DIR} PATHS ${cudnn_wheel} PATH_SUFFIXES lib lib64
  NO_CACHE)
if(cudnn_library)
  cmake_path(GET cudnn_library PARENT_PATH cudnn_folder)
  cmake_path(GET cudnn_folder PARENT_PATH cudnn_prefix)
  find_path(cudnn_include cudnn_graph.h
    HINTS ${cudnn_prefix}/include ${CUDAToolkit_INCLUDE_DIRS} NO_CACHE)
endif()
