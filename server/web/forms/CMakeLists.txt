zooparity_library(web_forms
  SOURCES dropped_files.cc photos.cc submission.cc
  DEPS zooparity_api zooparity_http)
