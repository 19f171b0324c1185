add_subdirectory(bounds)
add_subdirectory(rules)
add_subdirectory(executors)
add_subdirectory(findings)

zooparity_library(judge
  SOURCES buffer_scans.cc call_history.cc gpu_sample.cc judge.cc live_judge.cc passes.cc
          side_judge.cc trial_differences.cc trials.cc
  DEPS zooparity_findings zooparity_gpu_audit)
zooparity_program(zooparity-judge FOLDER libexec/zooparity
  SOURCES main.cc
  DEPS zooparity_judge zooparity_gpu)
