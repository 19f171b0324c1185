pkg_check_modules(NATS REQUIRED IMPORTED_TARGET libnats)

zooparity_library(fleet
  SOURCES agent.cc agent_link.cc agent_slot.cc dispatch.cc equipment.cc fleet.cc host_comparison.cc
          jetstream.cc nats.cc nats_guard.cc parts.cc report_merge.cc roster.cc roster_store.cc
          seed_merge.cc survey.cc suspicion.cc targets.cc task_board.cc work_queue.cc
  DEPS zooparity_runs PkgConfig::NATS)
