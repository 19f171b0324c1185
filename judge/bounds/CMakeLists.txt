zooparity_library(bounds
  SOURCES assess.cc band_tally.cc bounds.cc digest.cc expectation.cc pattern.cc recorded.cc
          repeats.cc storage.cc tally.cc
  DEPS zooparity_recording)
target_compile_options(zooparity_bounds PRIVATE -O3)
