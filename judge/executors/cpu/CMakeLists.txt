zooparity_library(cpu_executor
  SOURCES audit.cc distance.cc task_pool.cc
  DEPS zooparity_rules)
target_compile_options(zooparity_cpu_executor PRIVATE -O3)
