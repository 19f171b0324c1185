#ifndef ZOOPARITY_SERVER_WORKERS_CATALOG_H_
#define ZOOPARITY_SERVER_WORKERS_CATALOG_H_

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// A side of a request, checked against what its backend offers.
struct SideSpec {
  // As the request gave it.
  std::string text;
  std::string backend;
  // With the defaults filled in.
  std::map<std::string, std::string> options;
  DataType type = DATA_TYPE_F32;
  // Why the worker could not even describe itself. That is no bad request: the run will report it.
  absl::Status broken;
};

// The backends that are installed. Each is a program `zooparity-worker-NAME` that describes itself,
// so the server knows none of them by name. Thread-safe.
class Catalog {
 public:
  explicit Catalog(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // libexec/zooparity of the installation or build tree that this program belongs to.
  static std::filesystem::path DefaultFolder();

  std::vector<std::string> Backends() const;
  std::filesystem::path WorkerProgram(const std::string& backend) const;
  std::filesystem::path JudgeProgram() const { return folder_ / "zooparity-judge"; }

  // Unavailable if the worker does not even start.
  absl::StatusOr<wire::Description> Describe(const std::string& backend);

  // Reads `name[:key=value,...]`. An unknown name, key or value is InvalidArgument.
  absl::StatusOr<SideSpec> ParseSide(const std::string& text);

 private:
  const std::filesystem::path folder_;
  std::mutex mutex_;
  std::map<std::string, wire::Description> descriptions_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKERS_CATALOG_H_
