add_subdirectory(workers)
add_subdirectory(request)
add_subdirectory(verdict)
add_subdirectory(plan)
add_subdirectory(sides)

zooparity_library(engine
  SOURCES artifacts.cc compare.cc explainer.cc reproducers.cc step_runner.cc stopwatch.cc
  DEPS zooparity_sides)
