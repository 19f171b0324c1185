zooparity_library(verdict
  SOURCES budgets.cc frequency.cc gate.cc implementation_changes.cc known_faults.cc ledger.cc
          unchecked.cc verdict.cc wording.cc
  DEPS zooparity_request)
