zooparity_library(worker
  SOURCES executor.cc guarded_memory.cc host_device.cc loaded_library.cc options.cc processor.cc
          stress.cc worker.cc
  DEPS zooparity_backend zooparity_faults)
