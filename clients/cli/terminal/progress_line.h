#ifndef ZOOPARITY_CLIENTS_CLI_TERMINAL_PROGRESS_LINE_H_
#define ZOOPARITY_CLIENTS_CLI_TERMINAL_PROGRESS_LINE_H_

#include "zooparity/v1/service.pb.h"

namespace zooparity::cli {

// One line on standard error that rewrites itself, and is wiped at the end. It stays silent unless
// that is a terminal, so logs hold results only.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void Show(const v1::Progress& progress) const;

 private:
  const bool on_terminal_;
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_TERMINAL_PROGRESS_LINE_H_
