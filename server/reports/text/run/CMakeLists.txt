zooparity_library(run_text
  SOURCES coverage_text.cc explanation_text.cc finding_text.cc library_text.cc observation_text.cc
          profile_text.cc summary.cc
  DEPS zooparity_report_common)
