add_subdirectory(run)

zooparity_library(text_reports
  SOURCES diff_text.cc selftest_text.cc suite_text.cc sweep_text.cc
  DEPS zooparity_run_text)
