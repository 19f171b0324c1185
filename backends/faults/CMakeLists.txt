zooparity_library(faults SOURCES fault_request.cc faulty_backend.cc DEPS zooparity_backend)
