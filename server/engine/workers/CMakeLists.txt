zooparity_library(workers
  SOURCES catalog.cc child_process.cc library.cc worker_pool.cc
  DEPS zooparity_base OpenSSL::Crypto)
