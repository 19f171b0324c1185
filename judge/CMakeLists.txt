add_subdirectory(bounds)
add_subdirectory(rules)
add_subdirectory(executors)
add_subdirectory(findings)

zooparity_library(judge
  SOURCES judge.cc side_judge.cc trace_scan.cc
  DEPS zooparity_findings zooparity_gpu_audit)
zooparity_program(zooparity-judge FOLDER libexec/zooparity
  SOURCES main.cc
  DEPS zooparity_judge zooparity_gpu)
