find_package(GTest REQUIRED)
include(GoogleTest)

# Tests check our logic, not their own speed, and compile twice as fast this way.
add_compile_options(-O0)
# GoogleTest defines it for some targets, and the precompiled headers must suit them all.
add_compile_definitions(GTEST_HAS_PTHREAD=1)
zooparity_precompile(test_headers <gmock/gmock.h> <gtest/gtest.h>)

# zooparity_tool(NAME SOURCES file... DEPS target...) makes a program that is installed with the
# tests, so that they can run on a machine with a GPU.
function(zooparity_tool name)
  zooparity_program(${name} FOLDER libexec/zooparity/tests COMPONENT tests ${ARGN})
endfunction()

# zooparity_test(NAME SOURCES file... DEPS target...) makes the program NAME_test.
function(zooparity_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;DEPS" ${ARGN})
  zooparity_tool(${name}_test SOURCES ${arg_SOURCES} DEPS ${arg_DEPS} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

zooparity_library(test_support
  SOURCES support/attention_layers.cc support/awkward_images.cc support/graph_runs.cc
          support/narrow_sums.cc support/random_graph.cc support/reference_run.cc
  DEPS zooparity_engine zooparity_reference)
target_include_directories(zooparity_test_support SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})

add_subdirectory(models/inputs)
zooparity_test(models
  SOURCES models/graph_test.cc models/zoo_test.cc
  DEPS zooparity_test_support)
zooparity_test(formats
  SOURCES models/formats/mxnet_import_test.cc models/formats/onnx_cases_test.cc
          models/formats/tensor_files_test.cc
  DEPS zooparity_test_support PkgConfig::LIBZIP)
zooparity_test(core
  SOURCES core/recording_test.cc core/reproducer_test.cc core/schedule_test.cc
          core/tables_test.cc
  DEPS zooparity_test_support zooparity_findings)
zooparity_test(judge
  SOURCES judge/alike_terms_test.cc judge/any_tensor_test.cc judge/attention_test.cc
          judge/audit_test.cc judge/early_rounding_test.cc judge/judge_test.cc
          judge/mixed_precision_test.cc judge/normalization_test.cc judge/real_faults_test.cc
          judge/screens_test.cc judge/shared_sums_test.cc judge/tiles_test.cc
  DEPS zooparity_test_support zooparity_judge zooparity_gpu_audit_loops)
zooparity_test(executors
  SOURCES judge/executors_test.cc judge/region_test.cc support/emulated_gpu.cc
  DEPS zooparity_gpu_audit zooparity_gpu_audit_loops)
zooparity_test(executors_on_gpu
  SOURCES judge/executors_test.cc judge/region_test.cc
  DEPS zooparity_gpu)
zooparity_tool(judge_with_emulated_gpu
  SOURCES ../judge/main.cc support/emulated_gpu.cc
  DEPS zooparity_judge zooparity_gpu_audit_loops)
zooparity_test(gpu_audit SOURCES judge/gpu_audit_test.cc DEPS zooparity_test_support)
add_dependencies(gpu_audit_test judge_with_emulated_gpu)
zooparity_test(processor SOURCES backends/processor_test.cc DEPS zooparity_worker)
zooparity_test(conformance
  SOURCES backends/conformance_graphs_test.cc backends/conformance_recent_test.cc
          backends/conformance_test.cc
  DEPS zooparity_test_support)
zooparity_test(server
  SOURCES server/ledger_test.cc server/metrics_test.cc server/onset_test.cc server/store_test.cc
          server/windows_test.cc
  DEPS zooparity_rpc zooparity_test_support zooparity_web)
zooparity_test(fleet_merge SOURCES server/fleet_merge_test.cc DEPS zooparity_fleet)
zooparity_tool(stand_in_gpus SOURCES support/stand_in_gpus.cc DEPS zooparity_reference)
add_subdirectory(workflows)
zooparity_test(cli SOURCES clients/paced_writer_test.cc DEPS zooparity_outputs)

zooparity_tool(dump_reference SOURCES pytorch/dump_reference.cc DEPS zooparity_test_support)
zooparity_tool(campaign
  SOURCES benchmarks/campaign.cc benchmarks/campaign_tally.cc benchmarks/campaign_trials.cc
  DEPS zooparity_test_support absl::flags absl::flags_parse)
zooparity_tool(onednn_convolution SOURCES benchmarks/onednn_convolution.cc DEPS zooparity_dnnl)
zooparity_tool(onednn_edges SOURCES benchmarks/onednn_edges.cc DEPS zooparity_dnnl)
zooparity_tool(onednn_overrun SOURCES benchmarks/onednn_overrun.cc DEPS zooparity_dnnl)
zooparity_tool(onednn_lrn_crash SOURCES benchmarks/onednn_lrn_crash.cc DEPS zooparity_dnnl)
if(TARGET zooparity_cudnn_api)
  zooparity_tool(cudnn_edges
    SOURCES benchmarks/cudnn_edges.cc benchmarks/gpu_operand.cc
    DEPS zooparity_cudnn_api zooparity_recording)
  zooparity_tool(cudnn_overrun
    SOURCES benchmarks/cudnn_overrun.cc benchmarks/gpu_operand.cc
    DEPS zooparity_cudnn_api zooparity_recording)
endif()

# Built everywhere, so that it does not rot; the preset `fuzz` makes a program of it.
zooparity_library(fuzz_targets
  SOURCES fuzz/parsers.cc
  DEPS zooparity_cpu_executor zooparity_formats zooparity_inputs)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  target_compile_options(zooparity_fuzz_targets PRIVATE -O1)
  zooparity_tool(fuzz SOURCES fuzz/main.cc DEPS zooparity_fuzz_targets -fsanitize=fuzzer)
endif()
