zooparity_library(verdict
  SOURCES budgets.cc first_fault.cc frequency.cc gate.cc implementation_changes.cc known_faults.cc ledger.cc
          unchecked.cc verdict.cc wording.cc
  DEPS zooparity_request)
