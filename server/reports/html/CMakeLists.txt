# The report's assets are compiled in, so that the program needs no file beside it.
file(GLOB scripts CONFIGURE_DEPENDS assets/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  assets/report.html assets/report.css assets/theme.css ${scripts})
foreach(path ${scripts})
  file(READ ${path} part)
  string(APPEND script "${part}")
endforeach()
file(READ assets/theme.css theme)
file(READ assets/report.css style)
file(READ assets/report.html page)
string(REPLACE "/*STYLE*/" "${theme}${style}" page "${page}")
string(REPLACE "/*SCRIPT*/" "${script}" page "${page}")
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"report_page(@page@)report_page\"" @ONLY)

zooparity_library(html_report SOURCES html_report.cc DEPS zooparity_report_common)
target_include_directories(zooparity_html_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
