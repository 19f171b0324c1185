zooparity_library(comparison
  SOURCES budgets.cc compare.cc data.cc dump.cc explainer.cc frequency.cc gate.cc
          implementation_changes.cc inputs.cc job.cc keepsakes.cc known_faults.cc ledger.cc memory.cc
          replay.cc reproducers.cc request.cc running_judge.cc same_work.cc seeded_operation.cc
          stopwatch.cc traced_side.cc traces.cc unchecked.cc verdict.cc worker_side.cc workload.cc
  DEPS zooparity_faults zooparity_formats zooparity_inputs zooparity_trace zooparity_workers
       PkgConfig::XXHASH)
