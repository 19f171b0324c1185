zooparity_library(reference
  SOURCES activation.cc attention.cc batch_norm.cc broadcast.cc convolution.cc embedding.cc formula.cc
          fusions.cc group_norm.cc loss.cc lrn.cc matrices.cc movement.cc pooling.cc
          reference_backend.cc resample.cc softmax.cc sum.cc
  DEPS zooparity_worker)
zooparity_worker(reference SOURCES main.cc DEPS zooparity_reference)
