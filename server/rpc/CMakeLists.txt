zooparity_library(rpc
  SOURCES guarded_credentials.cc listings.cc missing_files.cc parity_service.cc report_parts.cc
          release_header.cc rendering.cc
  DEPS zooparity_access zooparity_fleet zooparity_grpc zooparity_gate zooparity_html_report
       zooparity_text_reports)
