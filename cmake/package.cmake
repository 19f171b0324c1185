# What is installed beside the programs, and the Debian package.

install(FILES README.md DESTINATION share/doc/zooparity)
install(DIRECTORY docs DESTINATION share/doc/zooparity)
# Without the secrets that a user may have put there.
install(DIRECTORY deploy DESTINATION share/zooparity USE_SOURCE_PERMISSIONS
  PATTERN __pycache__ EXCLUDE PATTERN .env EXCLUDE PATTERN token EXCLUDE)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system
  FILES_MATCHING PATTERN *.service PATTERN *.timer)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} zooparity product /)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The zooparity developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "tells rounding from a bug when a CPU and a GPU disagree")
set(CPACK_PACKAGE_DESCRIPTION "\
Runs training steps on oneDNN and cuDNN from identical seeded inputs, checks
each operation against fp64 arithmetic, and names the side, layer and phase
that is wrong. The GPU side needs CUDA and cuDNN 9, which are installed apart.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
