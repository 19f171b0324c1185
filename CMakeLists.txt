cmake_minimum_required(VERSION 3.25)
project(zooparity VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(BUILD_TESTING "Build the tests" ON)
option(ZOOPARITY_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(models)
add_subdirectory(backends)
add_subdirectory(server)
add_subdirectory(clients/cli)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
