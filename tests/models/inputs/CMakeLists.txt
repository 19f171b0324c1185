find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

zooparity_test(inputs
  SOURCES batches_test.cc dataset_test.cc image_operations_test.cc pack_test.cc random_test.cc
  DEPS zooparity_inputs JPEG::JPEG PNG::PNG OpenMP::OpenMP_CXX PkgConfig::XXHASH)
target_include_directories(inputs_test SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})
