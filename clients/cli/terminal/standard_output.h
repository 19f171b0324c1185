#ifndef ZOOPARITY_CLIENTS_CLI_TERMINAL_STANDARD_OUTPUT_H_
#define ZOOPARITY_CLIENTS_CLI_TERMINAL_STANDARD_OUTPUT_H_

#include <streambuf>

namespace zooparity::cli {

// While it lives, std::cout writes through it, and the first write that fails is reported on
// standard error with its cause. Create it before any file is opened.
class StandardOutput : private std::streambuf {
 public:
  StandardOutput();
  ~StandardOutput() override;

  // Flushes. Returns whether everything was written.
  bool Finish();

 private:
  int_type overflow(int_type character) override;
  std::streamsize xsputn(const char* text, std::streamsize length) override;
  int sync() override;

  // Returns `succeeded`.
  bool Note(bool succeeded);

  std::streambuf* const replaced_;
  bool failed_ = false;
};

// Whether it is the system's journal or another socket, or a file that other users can open.
bool OthersMayReadStandardOutput();

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_TERMINAL_STANDARD_OUTPUT_H_
