#include "clients/cli/terminal/standard_output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <tuple>
#include <utility>

namespace zooparity::cli {

StandardOutput::StandardOutput() : replaced_(std::cout.rdbuf(this)) {
  // The next file to be opened would take the number of a closed stream, and get its text. This
  // holds the number, and fails each write as the closed stream would.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) std::ignore = open("/dev/null", O_RDONLY);
  }
}

StandardOutput::~StandardOutput() { std::cout.rdbuf(replaced_); }

bool StandardOutput::Finish() {
  sync();
  // NFS may report a full disk only when a descriptor is closed.
  if (const int copy = dup(STDOUT_FILENO); copy >= 0) Note(close(copy) == 0);
  return !failed_;
}

StandardOutput::int_type StandardOutput::overflow(int_type character) {
  if (character == traits_type::eof()) return traits_type::not_eof(character);
  return Note(std::fputc(character, stdout) != EOF) ? character : traits_type::eof();
}

std::streamsize StandardOutput::xsputn(const char* text, std::streamsize length) {
  return Note(std::cmp_equal(std::fwrite(text, 1, length, stdout), length)) ? length : 0;
}

int StandardOutput::sync() { return Note(std::fflush(stdout) == 0) ? 0 : -1; }

bool StandardOutput::Note(bool succeeded) {
  // Not through std::cerr, which first flushes std::cout.
  if (!succeeded && !std::exchange(failed_, true))
    std::perror("zooparity: cannot write standard output");
  return succeeded;
}

bool OthersMayReadStandardOutput() {
  struct stat output {};
  if (fstat(STDOUT_FILENO, &output) != 0 || S_ISSOCK(output.st_mode)) return true;
  if (!S_ISREG(output.st_mode) || (output.st_mode & (S_IRGRP | S_IROTH)) == 0) return false;
  std::error_code error;
  std::filesystem::path path = std::filesystem::read_symlink("/proc/self/fd/1", error);
  while (path.has_relative_path()) {
    path = path.parent_path();
    struct stat folder {};
    if (stat(path.c_str(), &folder) == 0 && (folder.st_mode & (S_IXGRP | S_IXOTH)) == 0)
      return false;
  }
  return true;
}

}  // namespace zooparity::cli
