zooparity_library(plan
  SOURCES artifact_paths.cc dump.cc explanation.cc job.cc memory.cc replay.cc
          seeded_operation.cc traces.cc windows.cc
  DEPS zooparity_faults zooparity_verdict zooparity_workers)
