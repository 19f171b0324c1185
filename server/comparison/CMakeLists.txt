zooparity_library(comparison
  SOURCES compare.cc inputs.cc job.cc memory.cc request.cc side.cc verdict.cc
  DEPS zooparity_faults zooparity_inputs zooparity_workers zooparity_zoo PkgConfig::XXHASH)
