#ifndef ZOOPARITY_SERVER_ENGINE_WORKERS_LIBRARY_H_
#define ZOOPARITY_SERVER_ENGINE_WORKERS_LIBRARY_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

inline constexpr const char* kLibraryKey = "library";

// Someone's own build of a backend's library, which a worker loads in place of its own.
struct Library {
  // `path` is the file, or a folder that has it, also in lib/, lib64/, src/ or where pip puts it.
  // Loading a library runs its code, so it must lie under one of `roots`, links followed. `soname`
  // is the worker's own.
  static absl::StatusOr<Library> Find(const std::filesystem::path& path, const std::string& soname,
                                      const std::vector<std::filesystem::path>& roots);

  // "libdnnl.so.2" for libdnnl.so.2.6.
  std::string Soname() const;
  // Changes when the file is built again.
  std::string Identity() const;
  // Each as NAME=VALUE.
  std::vector<std::string> LoaderVariables() const;

  std::filesystem::path file;
};

// Turns the files that a worker says it loaded into facts, with their digests. Unavailable if they
// are not those that were `wanted`.
absl::Status IdentifyLibrary(const std::optional<Library>& wanted, wire::Environment& environment);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_WORKERS_LIBRARY_H_
