add_subdirectory(http)
add_subdirectory(forms)
add_subdirectory(pages)

zooparity_library(web SOURCES routes.cc DEPS zooparity_web_pages)
