zooparity_library(workers SOURCES catalog.cc child_process.cc worker_pool.cc DEPS zooparity_proto)
