pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-cpp)

zooparity_library(suite
  SOURCES suite.cc suite_file.cc suite_report.cc suite_run.cc yaml_fields.cc
  DEPS zooparity_ci_reports zooparity_gate PkgConfig::YAML)
