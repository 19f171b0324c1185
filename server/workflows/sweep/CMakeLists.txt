zooparity_library(sweep
  SOURCES attempt.cc drawn_layers.cc operations.cc plan.cc scoreboard.cc sweep.cc triage.cc
  DEPS zooparity_shrink)
