find_package(nlohmann_json REQUIRED)
find_path(MUSTACHE_INCLUDE_DIR kainjow/mustache.hpp REQUIRED)
# Not the minified file, which lacks the notice that its licence asks for.
find_file(DROPZONE_SCRIPT dropzone.js PATHS /usr/share/nodejs/dropzone/dist REQUIRED)

# Templates, styles and scripts are compiled in, so that the program needs no file beside it.
file(GLOB files CONFIGURE_DEPENDS ../templates/* ../assets/*)
list(APPEND files ${DROPZONE_SCRIPT} ${PROJECT_SOURCE_DIR}/server/reports/html/assets/theme.css)
add_custom_command(
  OUTPUT embedded_files.inc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=embedded_files.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${files}
  VERBATIM)

zooparity_library(web_pages
  SOURCES diff_page.cc embedded.cc embedded_files.inc form_page.cc history_chart.cc history_page.cc
          onset.cc render.cc run_pages.cc suite_pages.cc view_parts.cc zoo_page.cc
  DEPS zooparity_html_report zooparity_metrics zooparity_text_reports zooparity_web_forms
       nlohmann_json::nlohmann_json)
target_include_directories(zooparity_web_pages PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(zooparity_web_pages SYSTEM PRIVATE ${MUSTACHE_INCLUDE_DIR})
