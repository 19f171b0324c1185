zooparity_library(lowering
  SOURCES changes.cc elementwise.cc importer.cc layers.cc lowering.cc movements.cc norms.cc
          resizing.cc weights.cc
  DEPS zooparity_tensors)
