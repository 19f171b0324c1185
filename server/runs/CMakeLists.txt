find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(SQLite3 3.35 REQUIRED)

zooparity_library(runs
  SOURCES chunk_store.cc database.cc request_files.cc run_queue.cc run_store.cc
  DEPS zooparity_comparison OpenSSL::Crypto SQLite::SQLite3)
