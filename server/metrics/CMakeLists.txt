find_package(prometheus-cpp CONFIG REQUIRED)
zooparity_library(metrics
  SOURCES layer_metrics.cc metrics.cc
  DEPS zooparity_proto prometheus-cpp::core prometheus-cpp::pull)
