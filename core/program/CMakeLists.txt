find_package(Eigen3 3.4 REQUIRED NO_MODULE)

zooparity_library(program
  SOURCES axis_map.cc excerpt.cc formats.cc formula.cc operation_checks.cc operations.cc
          fusion.cc mixed_precision.cc program.cc
          program_writer.cc region.cc rewriter.cc shape.cc sizes.cc
  DEPS zooparity_base)
target_link_libraries(zooparity_program PRIVATE Eigen3::Eigen)
