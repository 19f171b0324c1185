#include "server/engine/workers/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/names.h"

namespace zooparity {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(20);
// For a process that stops in the middle of a message, or has closed its channel and lingers.
constexpr std::chrono::seconds kPatience(60);

absl::Status CannotStart(const std::filesystem::path& program, int error) {
  return absl::UnavailableError(absl::StrCat("cannot start ", program.string(), ": ",
                                             std::generic_category().message(error)));
}

// As exec takes it. It points into `variables`.
std::vector<char*> EnvironmentWith(std::vector<std::string>& variables) {
  std::vector<char*> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto replaces = [entry](const std::string& variable) {
      return std::string_view(*entry).starts_with(variable.substr(0, variable.find('=') + 1));
    };
    if (std::ranges::none_of(variables, replaces)) entries.push_back(*entry);
  }
  for (std::string& variable : variables) entries.push_back(variable.data());
  entries.push_back(nullptr);
  return entries;
}

// Returns an errno value.
int Launch(const std::filesystem::path& program, const std::vector<char*>& environment, int socket,
           int output, pid_t& pid) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, socket, Channel::kInheritedFd);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, Channel::kInheritedFd + 1);

  // A process group of its own, so that Ctrl-C reaches the server alone and is no worker's crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  std::string path = program.string();
  const std::array<char*, 2> arguments = {path.data(), nullptr};
  const int error =
      posix_spawn(&pid, path.c_str(), &files, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// The signals that a process brings on itself.
bool IsCrash(int signal) {
  constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
  return std::ranges::count(kFaults, signal) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Spawn(
    const std::filesystem::path& program, std::vector<std::string> variables) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return CannotStart(program, errno);
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const timeval patience{.tv_sec = kPatience.count()};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(ours.get(), SOL_SOCKET, option, &patience, sizeof patience);
  }
  Descriptor output(memfd_create("zooparity-output", MFD_CLOEXEC));
  if (!output.valid()) return CannotStart(program, errno);
  // So that emptying it between calls also rewinds the process's writes.
  fcntl(output.get(), F_SETFL, O_APPEND);

  pid_t pid = 0;
  if (const int error =
          Launch(program, EnvironmentWith(variables), theirs.get(), output.get(), pid);
      error != 0) {
    return CannotStart(program, error);
  }
  return std::unique_ptr<ChildProcess>(new ChildProcess(pid, std::move(ours), std::move(output)));
}

ChildProcess::ChildProcess(pid_t pid, Descriptor socket, Descriptor output)
    : pid_(pid), channel_(std::move(socket)), output_(std::move(output)) {}

ChildProcess::~ChildProcess() {
  if (!pid_) return;
  kill(*pid_, SIGKILL);
  while (waitpid(*pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

absl::StatusOr<wire::Reply> ChildProcess::Call(const google::protobuf::MessageLite& request,
                                               const Watch& watch, std::span<const int> fds) {
  if (!channel_.Send(request, fds).ok()) return CauseOfDeath();
  Clock::time_point heard = Clock::now();
  while (!watch.stop.stop_requested()) {
    if (!channel_.WaitReadable(kPollInterval)) {
      if (watch.is_hung(Clock::now() - heard))
        return absl::DeadlineExceededError("it stopped making progress");
      continue;
    }
    wire::Reply reply;
    if (!channel_.Receive(reply).ok()) return CauseOfDeath();
    if (reply.code() != 0)
      return absl::Status(static_cast<absl::StatusCode>(reply.code()), reply.message());
    if (!reply.has_progress()) {
      std::ignore = ftruncate(output_.get(), 0);
      return reply;
    }
    heard = Clock::now();
    if (watch.on_progress) watch.on_progress(reply.progress());
  }
  return absl::CancelledError("cancelled");
}

absl::Status ChildProcess::CauseOfDeath() {
  const Clock::time_point deadline = Clock::now() + kPatience;
  int status = 0;
  while (pid_ && waitpid(*pid_, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) return absl::DeadlineExceededError("it stopped answering");
    std::this_thread::sleep_for(kPollInterval);
  }
  pid_.reset();

  if (WIFEXITED(status)) {
    return absl::AbortedError(
        absl::StrCat("its process exited with code ", WEXITSTATUS(status), LastWords()));
  }
  const char* const name = sigabbrev_np(WTERMSIG(status));
  const std::string signal = name == nullptr ? "a signal" : absl::StrCat("SIG", name);
  if (IsCrash(WTERMSIG(status))) {
    return absl::AbortedError(absl::StrCat("its process died of ", signal, LastWords()));
  }
  return absl::UnavailableError(
      absl::StrCat("its process was ended from outside by ", signal,
                   WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : ""));
}

std::string ChildProcess::LastWords() const {
  constexpr off_t kMostBytes = 500;
  const off_t end = lseek(output_.get(), 0, SEEK_END);
  std::string tail(std::clamp<off_t>(end, 0, kMostBytes), '\0');
  if (pread(output_.get(), tail.data(), tail.size(), end - std::ssize(tail)) <= 0) return "";
  return ": " + Printable(absl::StrReplaceAll(absl::StripAsciiWhitespace(tail), {{"\n", " | "}}));
}

}  // namespace zooparity
