# It links nothing of the command line.
zooparity_test(workflows
  SOURCES diff_test.cc gate_test.cc request_fields_test.cc selftest_test.cc shrink_test.cc
          suite_test.cc sweep_test.cc wording_test.cc
  DEPS zooparity_ci_reports zooparity_diff zooparity_rpc zooparity_selftest zooparity_suite
       zooparity_sweep zooparity_test_support)
