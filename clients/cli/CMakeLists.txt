find_package(CLI11 CONFIG REQUIRED)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-cpp)

# Apart from the program, so that tests can link it.
zooparity_library(cli
  SOURCES client.cc comparison_flags.cc coverage_text.cc endpoint.cc exit.cc explanation_text.cc
          finding_text.cc library_text.cc observation_text.cc outcome.cc output_file.cc outputs.cc
          profile_text.cc progress_line.cc pushgateway.cc run_diff.cc runner.cc shrink.cc
          standard_output.cc stream_check.cc summary.cc table.cc uploads.cc
          gate/baseline.cc gate/benchmark_suite.cc gate/case_result.cc gate/ci_labels.cc
          gate/junit.cc gate/markdown.cc gate/paced_writer.cc gate/result_files.cc
          gate/suite_file.cc gate/suite_text.cc gate/yaml_fields.cc
          sweep/attempt.cc sweep/drawn_layers.cc sweep/operations.cc sweep/scoreboard.cc
          sweep/sides.cc sweep/sweep.cc sweep/sweep_text.cc sweep/triage.cc
  DEPS zooparity_app PkgConfig::HTTPLIB PkgConfig::YAML)

zooparity_program(zooparity FOLDER bin
  SOURCES compare.cc hosts.cc listings.cc main.cc pack.cc replay.cc run_suite.cc run_sweep.cc
          runs.cc selftest.cc serve.cc
  DEPS zooparity_cli CLI11::CLI11)

# Parsing flags takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
