#include "clients/cli/json_report.h"

#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "absl/strings/str_cat.h"

namespace zooparity::cli {
namespace {

std::string CannotWrite(const std::string& path, int error) {
  return absl::StrCat("cannot write ", path, ": ", std::generic_category().message(error));
}

}  // namespace

absl::Status CheckWritable(const std::string& path) {
  if (path == kStandardOutput) return absl::OkStatus();
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    return absl::InvalidArgumentError(CannotWrite(path, EISDIR));
  if (access(path.c_str(), W_OK) == 0) return absl::OkStatus();
  const std::filesystem::path folder = std::filesystem::path(path).parent_path() / ".";
  if (errno == ENOENT && access(folder.c_str(), W_OK) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(CannotWrite(path, errno));
}

absl::Status WriteJson(const v1::Report& report, const std::string& path) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  if (const auto status = MessageToJsonString(report, &json, options); !status.ok()) {
    return absl::InternalError(status.ToString());
  }

  std::ofstream file;
  if (path != kStandardOutput) file.open(path, std::ios::binary);
  std::ostream& out = path == kStandardOutput ? std::cout : file;
  if (!(out << json << std::flush)) return absl::ResourceExhaustedError(CannotWrite(path, errno));
  return absl::OkStatus();
}

}  // namespace zooparity::cli
