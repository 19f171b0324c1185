zooparity_library(shrink SOURCES shrink.cc DEPS zooparity_runner)
