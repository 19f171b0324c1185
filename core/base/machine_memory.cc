#include "core/base/machine_memory.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace zooparity {
namespace {

// The number after the word `key` in a file, or with no key its first.
std::optional<double> ReadNumber(const std::filesystem::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  double number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

void ApplyCgroup(const std::filesystem::path& folder, MachineMemory& memory) {
  const bool unified = !ReadNumber(folder / "memory.limit_in_bytes").has_value();
  const std::optional<double> limit =
      ReadNumber(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit) return;
  // The page cache is charged to the group too, but gives way.
  const double used =
      ReadNumber(folder / "memory.stat", unified ? "anon" : "total_rss").value_or(0) +
      ReadNumber(folder / "memory.stat", unified ? "shmem" : "total_shmem").value_or(0);
  memory = {std::min(memory.total, *limit), std::min(memory.free, *limit - used)};
}

}  // namespace

MachineMemory ReadMemory() {
  const auto bytes = [](const std::string& key) {
    return 1024 * ReadNumber("/proc/meminfo", key).value_or(INFINITY);
  };
  MachineMemory memory{bytes("MemTotal:"), bytes("MemAvailable:")};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::") && line.find(":memory:") == std::string::npos) continue;
    std::filesystem::path folder =
        line.starts_with("0::") ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    ApplyCgroup(folder, memory);
    for (const auto& part : std::filesystem::path(line.substr(line.find('/') + 1)))
      ApplyCgroup(folder /= part, memory);
  }
  return memory;
}

}  // namespace zooparity
