find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)

zooparity_test(inputs
  SOURCES batches_test.cc dataset_test.cc image_operations_test.cc pack_test.cc random_test.cc
          tiff_test.cc
  DEPS zooparity_inputs JPEG::JPEG PNG::PNG TIFF::TIFF OpenMP::OpenMP_CXX PkgConfig::XXHASH)
target_include_directories(inputs_test SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})
