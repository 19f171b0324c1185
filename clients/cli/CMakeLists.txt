find_package(CLI11 CONFIG REQUIRED)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-cpp)

# Apart from the program, so that tests can link it.
zooparity_library(cli
  SOURCES connection/client.cc ../../server/engine/request/fields.cc ../../server/reports/text/run/coverage_text.cc connection/endpoint.cc terminal/exit.cc ../../server/reports/text/run/explanation_text.cc
          ../../server/reports/text/run/finding_text.cc ../../server/reports/text/run/library_text.cc ../../server/reports/text/run/observation_text.cc outputs/outcome.cc outputs/output_file.cc outputs/outputs.cc
          ../../server/reports/text/run/profile_text.cc terminal/progress_line.cc outputs/pushgateway.cc ../../server/workflows/diff/diff.cc connection/client_runner.cc ../../server/workflows/shrink/shrink.cc
          terminal/standard_output.cc ../../server/workflows/selftest/stream_check.cc ../../server/reports/text/run/summary.cc ../../server/reports/common/table.cc connection/uploads.cc
          ../../server/workflows/gate/baseline.cc ../../server/workflows/suite/benchmark_suite.cc ../../server/workflows/gate/case_result.cc flags/ci_labels.cc
          ../../server/reports/ci/junit.cc ../../server/reports/ci/markdown.cc outputs/paced_writer.cc ../../server/workflows/gate/result_files.cc
          ../../server/workflows/suite/suite_file.cc ../../server/reports/text/suite_text.cc ../../server/workflows/suite/yaml_fields.cc
          ../../server/workflows/sweep/attempt.cc ../../server/workflows/sweep/drawn_layers.cc ../../server/workflows/sweep/operations.cc ../../server/workflows/sweep/scoreboard.cc
          ../../server/workflows/sweep/sides.cc ../../server/workflows/sweep/sweep.cc ../../server/reports/text/sweep_text.cc ../../server/workflows/sweep/triage.cc
  DEPS zooparity_app PkgConfig::HTTPLIB PkgConfig::YAML)

zooparity_program(zooparity FOLDER bin
  SOURCES commands/compare.cc commands/hosts.cc commands/listings.cc main.cc commands/pack.cc commands/replay.cc ../../server/workflows/suite/suite_run.cc commands/sweep.cc
          commands/runs.cc ../../server/workflows/selftest/selftest.cc commands/serve.cc
  DEPS zooparity_cli CLI11::CLI11)

# Parsing flags takes no time, but optimising CLI11 does.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
