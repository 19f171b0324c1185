zooparity_library(diff SOURCES diff.cc DEPS zooparity_base)
