#ifndef ZOOPARITY_SERVER_ENGINE_WORKERS_CATALOG_H_
#define ZOOPARITY_SERVER_ENGINE_WORKERS_CATALOG_H_

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/key_values.h"
#include "server/engine/workers/library.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// A side of a request, checked against what its backend offers.
struct SideSpec {
  // Its kernels work on copies of the recording's buffers, each of which ends at a trap.
  bool is_strict() const { return options.contains("strict") && options.at("strict") == "on"; }

  // As the request gave it.
  std::string text;
  std::string backend;
  // With the defaults filled in.
  std::map<std::string, std::string> options;
  DataType type = DATA_TYPE_F32;
  std::optional<Library> library;
  // Asks for the files and digests of its library, even if that is the worker's own.
  bool identifies_library = false;
  // Why the worker could not even describe itself. That is no bad request: the run will report it.
  absl::Status broken;
  bool uses_gpu = false;
};

// The value of each of a backend's options: the one that is given, or else its default.
absl::StatusOr<std::map<std::string, std::string>> ResolveOptions(
    const KeyValues& given, const google::protobuf::RepeatedPtrField<v1::BackendOption>& options);

// The backends that are installed. Each is a program `zooparity-worker-NAME` that describes itself,
// so the server knows none of them by name. Thread-safe.
class Catalog {
 public:
  // A side may name a library that lies under one of `library_roots`.
  explicit Catalog(std::filesystem::path folder,
                   std::vector<std::filesystem::path> library_roots = {})
      : folder_(std::move(folder)), library_roots_(std::move(library_roots)) {}

  // libexec/zooparity of the installation or build tree that this program belongs to.
  static std::filesystem::path DefaultFolder();

  std::vector<std::string> Backends() const;
  // A library of another major version may have a worker of its own.
  std::filesystem::path WorkerProgram(const std::string& backend,
                                      const std::optional<Library>& library = std::nullopt) const;
  std::filesystem::path JudgeProgram() const { return folder_ / "zooparity-judge"; }

  // Unavailable if the worker does not even start.
  absl::StatusOr<wire::Description> Describe(const std::string& backend);

  // Reads `name[:key=value,...]`. An unknown name, key or value is InvalidArgument.
  absl::StatusOr<SideSpec> ParseSide(const std::string& text);

 private:
  const std::filesystem::path folder_;
  const std::vector<std::filesystem::path> library_roots_;
  std::mutex mutex_;
  std::map<std::string, wire::Description> descriptions_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_WORKERS_CATALOG_H_
