#include "backends/cudnn/nvidia_libraries.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/installation.h"

namespace zooparity::cudnn {
namespace {

using Path = std::filesystem::path;

std::set<Path> EntriesOf(const Path& folder) {
  std::error_code ignored;
  return {std::filesystem::directory_iterator(folder, ignored),
          std::filesystem::directory_iterator()};
}

// The soname of CUDA's own libraries tells their major version. That of cuDNN does not, and its
// wheels for all of them use one folder.
std::vector<std::string> WheelFoldersIn(const Path& site, int cuda_major) {
  const std::set<Path> packages = EntriesOf(site / "nvidia");
  if (packages.empty()) return {};
  const bool cudnn_fits = std::ranges::any_of(EntriesOf(site), [&](const Path& entry) {
    return entry.filename().native().starts_with(absl::StrCat("nvidia_cudnn_cu", cuda_major, "-"));
  });
  std::vector<std::string> folders;
  for (const Path& package : packages) {
    std::error_code ignored;
    if (is_directory(package / "lib", ignored) && (cudnn_fits || package.filename() != "cudnn"))
      folders.push_back(package / "lib");
  }
  return folders;
}

void AddWheelsOf(const std::string& python, int cuda_major) {
  // It imports only what is built in, and so nothing from the working directory.
  const std::string sites =
      OutputOf({python, "-c", "import sys; print(*sys.path, sep='\\n')"}).value_or("");
  std::vector<std::string> folders;
  if (const char* given = std::getenv("LD_LIBRARY_PATH"); given != nullptr && *given != '\0')
    folders.emplace_back(given);
  for (const absl::string_view site : absl::StrSplit(sites, '\n', absl::SkipEmpty())) {
    for (std::string& folder : WheelFoldersIn(std::string(site), cuda_major))
      folders.push_back(std::move(folder));
  }
  if (!folders.empty()) setenv("LD_LIBRARY_PATH", absl::StrJoin(folders, ":").c_str(), 1);
}

// As ldd does it: the loader prints "NAME => FILE (ADDRESS)" for each, and runs nothing.
NvidiaLibraries AskLoader(const Path& program) {
  setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
  const std::string listing = OutputOf({program}).value_or("");
  unsetenv("LD_TRACE_LOADED_OBJECTS");
  NvidiaLibraries libraries;
  for (const absl::string_view line : absl::StrSplit(listing, '\n')) {
    const std::pair<std::string, std::string> entry =
        absl::StrSplit(absl::StripAsciiWhitespace(line), absl::MaxSplits(" => ", 1));
    const auto& [name, file] = entry;
    if (name.starts_with("libcudart.") || name.starts_with("libcublas") ||
        name.starts_with("libcudnn."))
      libraries[name] = file == "not found" ? "" : file.substr(0, file.rfind(" ("));
  }
  return libraries;
}

}  // namespace

NvidiaLibraries FindNvidiaLibraries(const Path& program, const Path& prefix, int cuda_major) {
  if (const std::optional<Path> python = PythonOf(prefix)) AddWheelsOf(*python, cuda_major);
  NvidiaLibraries libraries = AskLoader(program);
  if (std::ranges::none_of(libraries, [](const auto& entry) { return entry.second.empty(); }))
    return libraries;
  AddWheelsOf("python3", cuda_major);
  return AskLoader(program);
}

}  // namespace zooparity::cudnn
