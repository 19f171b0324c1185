# The report's assets are compiled in, so that the program needs no file beside it.
file(GLOB scripts CONFIGURE_DEPENDS html/assets/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  html/assets/report.html html/assets/report.css ${scripts})
foreach(path ${scripts})
  file(READ ${path} part)
  string(APPEND script "${part}")
endforeach()
file(READ html/assets/report.css style)
file(READ html/assets/report.html page)
string(REPLACE "/*STYLE*/" "${style}" page "${page}")
string(REPLACE "/*SCRIPT*/" "${script}" page "${page}")
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"report_page(@page@)report_page\"" @ONLY)

zooparity_library(reports SOURCES common/repeat_command.cc html/html_report.cc DEPS zooparity_engine)
target_include_directories(zooparity_reports PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
