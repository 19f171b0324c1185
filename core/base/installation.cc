#include "core/base/installation.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "core/base/descriptor.h"

namespace zooparity {

std::optional<std::filesystem::path> PythonOf(const std::filesystem::path& prefix) {
  std::error_code ignored;
  std::filesystem::path python = prefix / "bin/python3";
  // The Debian package only happens to lie beside the system's Python.
  if (prefix == "/usr" || !std::filesystem::exists(python, ignored)) return std::nullopt;
  return python;
}

std::optional<std::string> OutputOf(std::vector<std::string> command) {
  const Descriptor output(memfd_create("zooparity-output", MFD_CLOEXEC));
  if (!output.valid()) return std::nullopt;
  std::vector<char*> arguments(command.size() + 1, nullptr);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return std::nullopt;

  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  std::string text(lseek(output.get(), 0, SEEK_END), '\0');
  if (status != 0 || pread(output.get(), text.data(), text.size(), 0) < 0) return std::nullopt;
  return text;
}

}  // namespace zooparity
