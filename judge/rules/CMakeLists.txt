find_package(Eigen3 3.4 REQUIRED NO_MODULE)

# Eigen picks its vector instructions when it is compiled. So the matrix product is built once for
# each level of x86-64, and the loader takes the best from glibc-hwcaps/ when the judge starts.
function(matrix_product_library target folder)
  add_library(${target} SHARED matrix_product.cc)
  target_link_libraries(${target} PRIVATE zooparity_options Eigen3::Eigen)
  # GCC 12 warns of the undefined values in its own AVX-512 header.
  target_compile_options(${target} PRIVATE ${ARGN}
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME zooparity_matrix_product LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()

matrix_product_library(zooparity_matrix_product lib/zooparity)

# Most rules are templates, which each executor compiles. These are the parts that run on the host.
zooparity_library(rules
  SOURCES lrn.cc pooling.cc product_terms.cc windows.cc
  DEPS zooparity_bounds zooparity_matrix_product)
target_compile_options(zooparity_rules PRIVATE -O3)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(level x86-64-v3 x86-64-v4)
    matrix_product_library(zooparity_matrix_product_${level} lib/zooparity/glibc-hwcaps/${level}
      -march=${level})
    add_dependencies(zooparity_rules zooparity_matrix_product_${level})
  endforeach()
endif()
