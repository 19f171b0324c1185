zooparity_library(sides
  SOURCES inputs.cc running_judge.cc same_work.cc side.cc traced_side.cc worker_side.cc
  DEPS zooparity_plan)
