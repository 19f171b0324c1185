zooparity_library(selftest SOURCES selftest.cc stream_check.cc DEPS zooparity_runner)
