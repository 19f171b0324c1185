find_package(GTest REQUIRED)
include(GoogleTest)

# zooparity_test(NAME SOURCES file... DEPS target...) makes the program NAME_test.
function(zooparity_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;DEPS" ${ARGN})
  zooparity_program(${name}_test FOLDER libexec/zooparity/tests COMPONENT tests
    SOURCES ${arg_SOURCES} DEPS ${arg_DEPS} GTest::gmock GTest::gtest_main)
  # Tests check our logic, not their own speed, and compile twice as fast this way.
  target_compile_options(${name}_test PRIVATE -O0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

add_subdirectory(models/inputs)

zooparity_library(test_support SOURCES support/graph_runs.cc DEPS zooparity_comparison)
target_compile_options(zooparity_test_support PRIVATE -O0)

zooparity_test(conformance SOURCES backends/conformance_test.cc DEPS zooparity_test_support)
