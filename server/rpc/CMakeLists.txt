zooparity_library(rpc
  SOURCES guarded_credentials.cc parity_service.cc release_header.cc rendering.cc report_parts.cc
  DEPS zooparity_api zooparity_grpc zooparity_html_report zooparity_text_reports)
