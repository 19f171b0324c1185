# It knows nothing of the messages.
unset(zooparity_precompiled)

find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED)
pkg_check_modules(WEBP REQUIRED IMPORTED_TARGET libwebp)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

zooparity_library(inputs
  SOURCES
    batches.cc bmp.cc class_folders.cc dataset.cc image_decoding.cc image_format.cc
    image_operations.cc image_record.cc index_file.cc jpeg.cc list_file.cc omission.cc
    orientation.cc pack.cc parallel_for.cc png.cc random.cc random_stream.cc recordio.cc
    synthetic_image.cc tiff.cc webp.cc
  DEPS zooparity_base)
target_include_directories(zooparity_inputs SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})
target_link_libraries(zooparity_inputs PRIVATE
  JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::WEBP OpenMP::OpenMP_CXX PkgConfig::UTF8PROC
  PkgConfig::XXHASH)

# A fused multiply-add rounds once, so the inputs would differ between CPUs with and without it.
target_compile_options(zooparity_inputs PRIVATE -ffp-contract=off)
