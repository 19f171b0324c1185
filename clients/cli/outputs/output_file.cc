#include "clients/cli/outputs/output_file.h"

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

absl::Status WriteOutput(const std::string& path, const absl::StatusOr<std::string>& contents) {
  if (!contents.ok()) return contents.status();
  if (path == kStandardOutput) {
    std::cout << *contents << std::flush;
    return absl::OkStatus();
  }
  std::ofstream file(path, std::ios::binary);
  // NFS may report a full disk only when the file is closed.
  if (file << *contents) file.close();
  if (!file) return absl::ResourceExhaustedError(CannotWrite(path, errno));
  return absl::OkStatus();
}

}  // namespace zooparity::cli
