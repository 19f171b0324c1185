zooparity_library(api
  SOURCES api.cc listings.cc missing_files.cc queue_runner.cc stored_baseline.cc suite_queue.cc
  DEPS zooparity_access zooparity_diff zooparity_fleet zooparity_shrink zooparity_suite
       zooparity_sweep zooparity_text_reports)
