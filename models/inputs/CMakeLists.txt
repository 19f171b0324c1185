# It knows nothing of the messages.
unset(zooparity_precompiled)

find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
pkg_check_modules(WEBP REQUIRED IMPORTED_TARGET libwebp)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

# Debian ships OpenCV's CMake package only with all of its modules.
find_path(OPENCV_INCLUDE_DIR opencv2/imgproc.hpp PATH_SUFFIXES opencv4 REQUIRED)
find_library(OPENCV_CORE_LIBRARY opencv_core REQUIRED)
find_library(OPENCV_IMGCODECS_LIBRARY opencv_imgcodecs REQUIRED)
find_library(OPENCV_IMGPROC_LIBRARY opencv_imgproc REQUIRED)

add_library(zooparity_image_codecs MODULE image_codecs.cc)
target_include_directories(zooparity_image_codecs SYSTEM PRIVATE ${OPENCV_INCLUDE_DIR})
target_link_libraries(zooparity_image_codecs PRIVATE
  zooparity_options ${OPENCV_IMGCODECS_LIBRARY} ${OPENCV_CORE_LIBRARY})
set_target_properties(zooparity_image_codecs PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/zooparity INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS zooparity_image_codecs DESTINATION lib/zooparity)

zooparity_library(inputs
  SOURCES
    batches.cc class_folders.cc dataset.cc image_format.cc image_operations.cc image_record.cc
    image_validation.cc index_file.cc list_file.cc omission.cc pack.cc parallel_for.cc random.cc
    random_stream.cc recordio.cc synthetic_image.cc tiff.cc webp.cc
  DEPS zooparity_base)
target_include_directories(zooparity_inputs SYSTEM PRIVATE
  ${OPENCV_INCLUDE_DIR} ${RANDOM123_INCLUDE_DIR})
target_link_libraries(zooparity_inputs PRIVATE
  JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::WEBP ${OPENCV_IMGPROC_LIBRARY} ${OPENCV_CORE_LIBRARY}
  ${CMAKE_DL_LIBS} OpenMP::OpenMP_CXX PkgConfig::UTF8PROC PkgConfig::XXHASH)
add_dependencies(zooparity_inputs zooparity_image_codecs)

# A fused multiply-add rounds once, so the inputs would differ between CPUs with and without it.
target_compile_options(zooparity_inputs PRIVATE -ffp-contract=off)
