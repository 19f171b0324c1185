add_subdirectory(common)
add_subdirectory(text)
add_subdirectory(html)
add_subdirectory(ci)
