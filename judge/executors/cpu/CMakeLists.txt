zooparity_library(cpu_executor
  SOURCES alike_terms.cc audit.cc bands.cc convolutions.cc distance.cc early_rounding.cc
          executor.cc narrow_intermediates.cc own_sums.cc reductions.cc region.cc region_values.cc
          rules.cc shared_sums.cc task_pool.cc tiles.cc windows.cc witness.cc
  DEPS zooparity_rules)
target_compile_options(zooparity_cpu_executor PRIVATE -O3)
