#ifndef ZOOPARITY_CORE_BASE_INSTALLATION_H_
#define ZOOPARITY_CORE_BASE_INSTALLATION_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace zooparity {

// The interpreter of the Python environment that zooparity is installed in, given the folder that
// holds bin/ and libexec/. Empty if that is no such environment.
std::optional<std::filesystem::path> PythonOf(const std::filesystem::path& prefix);

// Runs a program to its end, and returns what it printed on standard output. Empty if it did not
// exit with 0. A name without a slash is looked up on the PATH.
std::optional<std::string> OutputOf(std::vector<std::string> command);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_INSTALLATION_H_
