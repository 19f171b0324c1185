# scripts/setup puts the current release into .deps where it can; otherwise the system's serves.
# Not through its CMake package: Debian's asks for OpenCL, which a CPU backend has no use for.
set(ONEDNN_ROOT ${PROJECT_SOURCE_DIR}/.deps/onednn CACHE PATH "Where to look for oneDNN first")
find_path(onednn_include oneapi/dnnl/dnnl.hpp HINTS ${ONEDNN_ROOT}/include REQUIRED NO_CACHE)
find_library(onednn_library dnnl HINTS ${ONEDNN_ROOT}/lib REQUIRED NO_CACHE)
message(STATUS "oneDNN: ${onednn_library}")

add_library(zooparity_dnnl INTERFACE)
target_include_directories(zooparity_dnnl SYSTEM INTERFACE ${onednn_include})
target_link_libraries(zooparity_dnnl INTERFACE ${onednn_library})
# conda-forge's build wants a newer libstdc++ than the linker sees; the rpath finds it at run time.
target_link_options(zooparity_dnnl INTERFACE LINKER:--allow-shlib-undefined)

set(sources activation.cc attention.cc attention_graph.cc batch_norm.cc benchdnn.cc broadcast.cc
  convolution.cc dense.cc embedding.cc formula.cc group_norm.cc kernel_builder.cc layouts.cc loss.cc
  lrn.cc main.cc matrices.cc movement.cc onednn_backend.cc pooling.cc resample.cc softmax.cc sum.cc)
zooparity_worker(onednn SOURCES ${sources} DEPS zooparity_worker zooparity_dnnl)

# Versions 2 and 3 share no ABI. For `library=`, the system's version 2 gets a worker of its own, in
# a folder that is named for it.
find_library(onednn_2 libdnnl.so.2 NO_CACHE)
find_path(onednn_2_include oneapi/dnnl/dnnl.hpp NO_CACHE)
if(onednn_2 AND onednn_2_include AND NOT onednn_2_include STREQUAL onednn_include)
  zooparity_program(zooparity-worker-onednn-2 FOLDER libexec/zooparity/libdnnl.so.2
    SOURCES ${sources} DEPS zooparity_worker ${onednn_2})
  set_target_properties(zooparity-worker-onednn-2 PROPERTIES
    OUTPUT_NAME zooparity-worker-onednn EXPORT_COMPILE_COMMANDS OFF)
endif()

# A oneDNN that is not the system's is installed too, with the runtime libraries that came with it.
cmake_path(GET onednn_library PARENT_PATH onednn_folder)
if(NOT onednn_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  file(GLOB bundled ${onednn_folder}/libdnnl.so.? ${onednn_folder}/libgomp.so.1
    ${onednn_folder}/libstdc++.so.6 ${onednn_folder}/libgcc_s.so.1)
  foreach(link ${bundled})
    file(REAL_PATH ${link} target)
    cmake_path(GET link FILENAME name)
    install(FILES ${target} DESTINATION lib/zooparity/onednn RENAME ${name})
  endforeach()
  set_target_properties(zooparity-worker-onednn PROPERTIES
    INSTALL_RPATH "$ORIGIN/../../lib/zooparity/onednn" INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
