zooparity_library(comparison
  SOURCES compare.cc data.cc explainer.cc frequency.cc inputs.cc job.cc known_faults.cc
          ledger.cc memory.cc replay.cc reproducers.cc request.cc running_judge.cc side.cc
          verdict.cc workload.cc
  DEPS zooparity_faults zooparity_formats zooparity_inputs zooparity_workers PkgConfig::XXHASH)
