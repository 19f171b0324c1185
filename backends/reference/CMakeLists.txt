zooparity_library(reference
  SOURCES activation.cc batch_norm.cc convolution.cc loss.cc movement.cc pooling.cc
          reference_backend.cc sum.cc
  DEPS zooparity_worker)
zooparity_worker(reference SOURCES main.cc DEPS zooparity_reference)
