#include "clients/cli/terminal/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"

namespace zooparity::cli {
namespace {

constexpr const char* kWipeLine = "\r\x1b[K";
constexpr int64_t kBarWidth = 20;

bool IsCapableTerminal() {
  const char* const kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

// A line that wraps can no longer be wiped.
size_t UsableColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressLine::ProgressLine() : on_terminal_(IsCapableTerminal()) {}

ProgressLine::~ProgressLine() {
  if (on_terminal_) std::cerr << kWipeLine;
}

void ProgressLine::Show(const v1::Progress& progress) const {
  if (!on_terminal_) return;
  const int64_t filled =
      progress.total() > 0
          ? std::clamp<int64_t>(kBarWidth * progress.done() / progress.total(), 0, kBarWidth)
          : 0;
  const std::string line =
      absl::StrCat("[", std::string(filled, '#'), std::string(kBarWidth - filled, '.'), "] ",
                   Printable(progress.activity()));
  std::cerr << kWipeLine + line.substr(0, UsableColumns());
}

}  // namespace zooparity::cli
