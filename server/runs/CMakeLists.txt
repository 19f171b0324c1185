find_package(SQLite3 REQUIRED)
zooparity_library(runs SOURCES run_queue.cc run_store.cc DEPS zooparity_comparison SQLite::SQLite3)
