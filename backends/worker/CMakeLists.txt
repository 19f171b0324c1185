zooparity_library(worker
  SOURCES executor.cc host_device.cc options.cc worker.cc
  DEPS zooparity_backend zooparity_faults)
