pkg_check_modules(WEB REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75 gnutls libdeflate)

zooparity_library(http
  SOURCES admission.cc messages.cc web_server.cc
  DEPS zooparity_access PkgConfig::WEB)
