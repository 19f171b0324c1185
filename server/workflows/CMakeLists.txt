zooparity_library(runner SOURCES runner.cc DEPS zooparity_engine zooparity_run_text)

add_subdirectory(gate)
add_subdirectory(suite)
add_subdirectory(shrink)
add_subdirectory(sweep)
add_subdirectory(selftest)
add_subdirectory(diff)
