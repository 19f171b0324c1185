zooparity_library(sides
  SOURCES inputs.cc running_judge.cc traced_side.cc worker_side.cc
  DEPS zooparity_plan)
