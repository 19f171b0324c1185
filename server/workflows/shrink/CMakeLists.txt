zooparity_library(shrink SOURCES replay_request.cc shrink.cc DEPS zooparity_runner)
