zooparity_library(commands
  SOURCES agent.cc backends.cc compare.cc hosts.cc judge.cc models.cc pack.cc replay.cc runs.cc
          selftest.cc serve.cc suite.cc suites.cc sweep.cc token.cc completion.cc doctor.cc
          render.cc up.cc
  DEPS zooparity_flags zooparity_selftest)
