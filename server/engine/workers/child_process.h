#ifndef ZOOPARITY_SERVER_ENGINE_WORKERS_CHILD_PROCESS_H_
#define ZOOPARITY_SERVER_ENGINE_WORKERS_CHILD_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "core/base/channel.h"

namespace zooparity {

// A worker or the judge. It is killed when this object goes. One thread at a time.
class ChildProcess {
 public:
  using Seconds = std::chrono::duration<double>;

  // How a call is watched while it waits for its reply.
  struct Watch {
    std::stop_token stop;
    // Asked every few milliseconds, with the time since the call began or last reported progress.
    std::function<bool(Seconds)> is_hung = [](Seconds waited) { return waited > Seconds(300); };
    std::function<void(const v1::Progress&)> on_progress;
  };

  // `variables`, each NAME=VALUE, go over those of this process.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Spawn(
      const std::filesystem::path& program, std::vector<std::string> variables = {});
  ~ChildProcess();

  // Gives the process's own reply or error, or else:
  //   Aborted           it crashed; the message has its last words
  //   Unavailable       it was ended from outside, as the kernel does when memory runs out
  //   DeadlineExceeded  it hung
  //   Cancelled
  // After any error the process is of no further use.
  absl::StatusOr<wire::Reply> Call(const google::protobuf::MessageLite& request, const Watch& watch,
                                   std::span<const int> fds = {});

  // Whether it is still there, waiting for a request.
  bool IsIdle() const { return !channel_.WaitReadable(std::chrono::milliseconds(0)); }

 private:
  ChildProcess(pid_t pid, Descriptor socket, Descriptor output);

  absl::Status CauseOfDeath();
  std::string LastWords() const;

  // Empty once it has been reaped.
  std::optional<pid_t> pid_;
  Channel channel_;
  // Its standard output and error.
  Descriptor output_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_WORKERS_CHILD_PROCESS_H_
