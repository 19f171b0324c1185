zooparity_library(judge
  SOURCES contrast.cc coverage.cc cut_out.cc findings.cc judge.cc results.cc side_judge.cc
          task_pool.cc trace_scan.cc
  DEPS zooparity_gpu_audit)
zooparity_program(zooparity-judge FOLDER libexec/zooparity
  SOURCES main.cc
  DEPS zooparity_judge zooparity_gpu)
