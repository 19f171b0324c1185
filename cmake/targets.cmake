# How this project declares its libraries and programs. The build tree has the layout of an
# installation (bin/, lib/zooparity/, libexec/zooparity/), so programs find each other alike in both.

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME product)

add_library(zooparity_options INTERFACE)
target_include_directories(zooparity_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(zooparity_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  # Neither changes a value, and either would keep loops from being vectorised.
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${ZOOPARITY_WERROR}>>:-Werror>")
target_link_options(zooparity_options INTERFACE LINKER:--as-needed)

# Most of a file's compile time goes into the same headers. zooparity_precompile(NAME) compiles them
# once, with the current folder's flags, for the targets that are declared from here on.
macro(zooparity_precompile name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE zooparity_options zooparity_proto)
  target_compile_options(${name} PRIVATE ${OpenMP_CXX_FLAGS})
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/common_headers.h ${ARGN})
  set(zooparity_precompiled ${name})
endmacro()

function(zooparity_use_precompiled target)
  if(NOT zooparity_precompiled)
    return()
  endif()
  target_precompile_headers(${target} REUSE_FROM ${zooparity_precompiled})
  target_link_libraries(${target} PRIVATE zooparity_proto)
  # The flags have to be the same. Where they are not, the headers are read as text.
  target_compile_options(${target} PRIVATE ${OpenMP_CXX_FLAGS} -Wno-error=invalid-pch)
endfunction()

# zooparity_library(NAME SOURCES file... DEPS target...) makes the target zooparity_NAME.
function(zooparity_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;DEPS" ${ARGN})
  add_library(zooparity_${name} STATIC ${arg_SOURCES})
  target_link_libraries(zooparity_${name} PUBLIC zooparity_options ${arg_DEPS})
  zooparity_use_precompiled(zooparity_${name})
endfunction()

# zooparity_program(NAME FOLDER dir [COMPONENT name] SOURCES file... DEPS target...)
function(zooparity_program name)
  cmake_parse_arguments(arg "" "FOLDER;COMPONENT" "SOURCES;DEPS" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE zooparity_options ${arg_DEPS})
  zooparity_use_precompiled(${name})
  file(RELATIVE_PATH libraries /${arg_FOLDER} /lib/zooparity)
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${arg_FOLDER}
    BUILD_RPATH "$ORIGIN/${libraries}"
    INSTALL_RPATH "$ORIGIN/${libraries}"
    INSTALL_RPATH_USE_LINK_PATH ON)
  if(NOT arg_COMPONENT)
    set(arg_COMPONENT ${CMAKE_INSTALL_DEFAULT_COMPONENT_NAME})
  endif()
  install(TARGETS ${name} DESTINATION ${arg_FOLDER} COMPONENT ${arg_COMPONENT})
endfunction()

# zooparity_worker(BACKEND SOURCES file... DEPS target...)
# The server finds a backend by this file name alone.
function(zooparity_worker backend)
  zooparity_program(zooparity-worker-${backend} FOLDER libexec/zooparity ${ARGN})
endfunction()
