#ifndef ZOOPARITY_CLIENTS_CLI_OUTPUTS_PACED_WRITER_H_
#define ZOOPARITY_CLIENTS_CLI_OUTPUTS_PACED_WRITER_H_

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace zooparity::cli {

// Rewrites files on a thread of its own, for at most a tenth of the time. A suite's files grow with
// its cases, so rewriting them after each case would take time quadratic in their number.
class PacedWriter {
 public:
  explicit PacedWriter(std::function<void()> write);
  // Waits for a write that is under way, and drops any that is only requested.
  ~PacedWriter() = default;

  // Returns at once. One write, which begins after this call, serves all the requests until then.
  void Request();

 private:
  void Work(const std::stop_token& stop);

  const std::function<void()> write_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool requested_ = false;
  std::jthread thread_;
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_OUTPUTS_PACED_WRITER_H_
