pkg_check_modules(WEB REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.75 gnutls libdeflate)

zooparity_library(web
  SOURCES routes.cc web_server.cc
  DEPS zooparity_access zooparity_fleet zooparity_metrics zooparity_html_report PkgConfig::WEB)
