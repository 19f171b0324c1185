find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)

zooparity_test(inputs
  SOURCES batches_test.cc dataset_test.cc image_decoding_test.cc pack_test.cc random_test.cc
          tiff_test.cc
  DEPS zooparity_inputs JPEG::JPEG PNG::PNG TIFF::TIFF OpenMP::OpenMP_CXX PkgConfig::XXHASH)
target_include_directories(inputs_test SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})

# Debian ships OpenCV's CMake package only with all of its modules.
find_path(OPENCV_INCLUDE_DIR opencv2/imgcodecs.hpp PATH_SUFFIXES opencv4 REQUIRED)
find_library(OPENCV_CORE_LIBRARY opencv_core REQUIRED)
find_library(OPENCV_IMGCODECS_LIBRARY opencv_imgcodecs REQUIRED)
find_library(OPENCV_IMGPROC_LIBRARY opencv_imgproc REQUIRED)

zooparity_test(opencv
  SOURCES opencv_test.cc
  DEPS zooparity_inputs JPEG::JPEG PNG::PNG ${OPENCV_IMGCODECS_LIBRARY} ${OPENCV_IMGPROC_LIBRARY}
       ${OPENCV_CORE_LIBRARY})
target_include_directories(opencv_test SYSTEM PRIVATE ${OPENCV_INCLUDE_DIR})
