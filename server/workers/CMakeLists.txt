zooparity_library(workers
  SOURCES catalog.cc child_process.cc library.cc worker_pool.cc
  DEPS zooparity_files zooparity_proto OpenSSL::Crypto)
