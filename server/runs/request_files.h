#ifndef ZOOPARITY_SERVER_RUNS_REQUEST_FILES_H_
#define ZOOPARITY_SERVER_RUNS_REQUEST_FILES_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "server/runs/chunk_store.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Where a server finds files.
struct FileSources {
  ChunkStore& chunks;
  // Its own files must lie under one of these, links followed.
  std::vector<std::filesystem::path> data_roots;
};

// The files of one request: its uploads, and what it may read of the server's disk. One thread at a
// time.
class RequestFiles final : public Files {
 public:
  // `sources` must outlive it.
  static absl::StatusOr<RequestFiles> Of(const v1::Comparison& request, const FileSources& sources);

  absl::StatusOr<File> Open(const std::filesystem::path& path) const override;
  bool Exists(const std::filesystem::path& path) const override;
  std::vector<std::string> Beside(const std::filesystem::path& path) const override;
  std::filesystem::path Resolve(const std::filesystem::path& path) const override;
  std::optional<RecordSelection> SelectionOf(const std::filesystem::path& path) const override;

 private:
  explicit RequestFiles(const FileSources& sources) : sources_(&sources) {}

  // Null if it was not uploaded.
  const v1::Upload* UploadOf(const std::filesystem::path& path) const;
  bool MayRead(const std::filesystem::path& path) const;
  absl::StatusOr<File> Assemble(const v1::Upload& upload, const std::string& name) const;

  const FileSources* sources_;
  std::map<std::filesystem::path, v1::Upload> uploads_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_REQUEST_FILES_H_
