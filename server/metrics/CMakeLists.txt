find_package(prometheus-cpp CONFIG REQUIRED)
zooparity_library(metrics
  SOURCES exposition.cc fleet_gauges.cc latest_runs.cc metrics.cc side_gauges.cc
  DEPS zooparity_runs prometheus-cpp::core PkgConfig::XXHASH)
