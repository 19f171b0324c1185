#ifndef ZOOPARITY_CLIENTS_CLI_TERMINAL_END_SIGNALS_H_
#define ZOOPARITY_CLIENTS_CLI_TERMINAL_END_SIGNALS_H_

#include <csignal>

namespace zooparity::cli {

// Turns SIGINT, SIGTERM and SIGHUP into something to wait for. Create it before any thread, since
// threads inherit the mask.
class EndSignals {
 public:
  EndSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    // A blocked signal is delivered even if it is ignored, which would defeat nohup.
    struct sigaction hangup {};
    sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaddset(&signals_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    // A script's background job starts with SIGINT ignored, and could not end itself by it.
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
  }

  int Wait() const {
    int signal = 0;
    sigwait(&signals_, &signal);
    return signal;
  }

  // Lets them end the process again.
  void Release() const { pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr); }

 private:
  sigset_t signals_{};
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_TERMINAL_END_SIGNALS_H_
