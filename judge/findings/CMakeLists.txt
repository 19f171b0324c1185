zooparity_library(findings
  SOURCES contrast.cc coverage.cc cut_out.cc findings.cc results.cc
  DEPS zooparity_cpu_executor)
