zooparity_library(program
  SOURCES axis_map.cc excerpt.cc formula.cc fusion.cc mixed_precision.cc program.cc
          program_writer.cc rewriter.cc shape.cc signature.cc sizes.cc
  DEPS zooparity_base)
