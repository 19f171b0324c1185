pkg_check_modules(NATS REQUIRED IMPORTED_TARGET libnats)

zooparity_library(fleet
  SOURCES agent.cc agent_link.cc agent_slot.cc fleet.cc host_comparison.cc nats.cc parts.cc
          roster.cc seed_merge.cc task_board.cc work_queue.cc
  DEPS zooparity_runs PkgConfig::NATS)
