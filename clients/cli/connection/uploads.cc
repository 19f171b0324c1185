#include "clients/cli/connection/uploads.h"

#include <map>
#include <set>

#include "absl/strings/escaping.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/index_file.h"
#include "models/inputs/recordio.h"
#include "server/engine/request/data.h"
#include "server/engine/request/request.h"
#include "server/engine/request/workload.h"
#include "server/runs/chunk_store.h"

namespace zooparity::cli {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;
// The list of a file's pieces must fit in one chunk.
constexpr int64_t kMostPieces = 50'000;

// Only loading a model tells which files beside it belong to it.
class WatchedFiles final : public Files {
 public:
  absl::StatusOr<File> Open(const std::filesystem::path& path) const override {
    opened.insert(path);
    return Files::Open(path);
  }

  mutable std::set<std::string> opened;
};

class Uploader {
 public:
  explicit Uploader(const Client& client) : client_(client) {}

  // Each returns the name of the upload.
  absl::StatusOr<std::string> SendWhole(const File& file) {
    if (file.size() > kMostPieces * kChunkBytes)
      return Refusal(file.name(),
                     ": is too large to upload; put it on the server, and use --no-upload");
    RETURN_IF_ERROR(AddRange(file, 0, file.size()));
    return Send(file);
  }

  absl::StatusOr<std::string> SendRecords(const File& file, const RecordSelection& selection) {
    upload_.set_records(selection.count);
    for (const auto& [record, offset] : selection.offsets) {
      const int first = upload_.pieces_size();
      ASSIGN_OR_RETURN(const int64_t end, FindRecordEnd(file, offset));
      RETURN_IF_ERROR(AddRange(file, offset, end));
      upload_.mutable_pieces(first)->set_record(record);
    }
    return Send(file);
  }

  const UploadSummary& summary() const { return summary_; }

 private:
  absl::Status AddRange(const File& file, int64_t start, int64_t end) {
    for (int64_t offset = start; offset < end; offset += kChunkBytes) {
      ASSIGN_OR_RETURN(const std::string bytes,
                       file.Read(offset, std::min(kChunkBytes, end - offset)));
      v1::Upload::Piece& piece = *upload_.add_pieces();
      piece.set_offset(offset);
      piece.set_digest(DigestOf(bytes));
      ranges_[piece.digest()] = {offset, bytes.size()};
      summary_.needed_bytes += std::ssize(bytes);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Send(const File& file) {
    upload_.set_size(file.size());
    const std::string listing = std::exchange(upload_, {}).SerializeAsString();
    const auto ranges = std::exchange(ranges_, {});
    v1::Digests all;
    for (const auto& [digest, range] : ranges) all.add_digests(digest);
    all.add_digests(DigestOf(listing));
    ASSIGN_OR_RETURN(const v1::Digests missing, client_.FindMissingChunks(all));
    for (const std::string& digest : missing.digests()) {
      const auto range = ranges.find(digest);
      ASSIGN_OR_RETURN(
          const std::string bytes,
          range == ranges.end() ? listing : file.Read(range->second.first, range->second.second));
      ASSIGN_OR_RETURN(const std::string stored, client_.PutChunk(bytes));
      if (stored != digest) return Refusal(file.name(), ": changed while it was being uploaded");
      if (range != ranges.end()) summary_.sent_bytes += std::ssize(bytes);
    }
    return absl::BytesToHexString(DigestOf(listing));
  }

  const Client& client_;
  UploadSummary summary_;
  // Of the file in hand. The ranges are an offset and a length, by digest.
  v1::Upload upload_;
  std::map<std::string, std::pair<int64_t, int64_t>> ranges_;
};

}  // namespace

absl::StatusOr<UploadSummary> UploadFiles(const Client& client, v1::Comparison& request) {
  v1::Comparison full = WithDefaults(request);
  RETURN_IF_ERROR(CheckRanges(full));

  const WatchedFiles files;
  const auto is_here = [&](const std::string& path) {
    return !path.empty() && Files().Exists(path);
  };
  if (IsModelFile(request.model(), files) && is_here(request.model())) {
    v1::Comparison local = request;
    if (!is_here(local.data())) local.clear_data();
    if (!is_here(local.weights())) local.clear_weights();
    ASSIGN_OR_RETURN(const LoadedModel model, LoadModel(local, files));
    full.set_batch(model.request.batch());
  }
  std::set<std::string> paths = files.opened;
  std::vector<std::string> named = TracePaths(request);
  named.insert(named.end(), {request.weights(), request.data(), request.recording()});
  for (const std::string& path : named) {
    if (is_here(path)) paths.insert(path);
  }
  // A file that goes whole needs its index, which says which of its records are the data.
  const bool is_recordio = is_here(request.data()) && !HoldsTensors(request.data(), files);
  if (const std::string index = IndexPathFor(request.data());
      is_recordio && !TracePaths(request).empty() && is_here(index))
    paths.insert(index);
  Uploader uploader(client);
  for (const std::string& path : paths) {
    // With a trace, only the server knows the seed, and so which records are needed.
    const bool is_records = path == request.data() && is_recordio && TracePaths(request).empty();
    ASSIGN_OR_RETURN(const SelectedRecords records,
                     is_records ? SelectRecords(full, files, kMostPieces) : SelectedRecords());
    ASSIGN_OR_RETURN(const File file, File::Open(path));
    ASSIGN_OR_RETURN(
        (*request.mutable_uploads())[path],
        is_records ? uploader.SendRecords(file, records.selection) : uploader.SendWhole(file));
    if (records.omission.empty()) continue;
    ASSIGN_OR_RETURN(File note, File::CreateInMemory(OmissionPathFor(path)));
    RETURN_IF_ERROR(note.Append(records.omission));
    ASSIGN_OR_RETURN((*request.mutable_uploads())[note.name()], uploader.SendWhole(note));
  }
  return uploader.summary();
}

}  // namespace zooparity::cli
