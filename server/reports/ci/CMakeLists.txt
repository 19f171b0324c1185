zooparity_library(ci_reports SOURCES junit.cc markdown.cc DEPS zooparity_text_reports)
