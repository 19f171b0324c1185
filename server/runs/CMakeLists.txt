find_package(SQLite3 3.35 REQUIRED)

zooparity_library(runs
  SOURCES chunk_store.cc database.cc disk_space.cc request_files.cc run_host.cc run_queue.cc
          run_schema.cc run_store.cc run_tables.cc state_folder.cc suite_tables.cc totals.cc
          upload_writer.cc
  DEPS zooparity_engine absl::cleanup OpenSSL::Crypto SQLite::SQLite3)
