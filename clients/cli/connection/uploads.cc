#include "clients/cli/connection/uploads.h"

#include <functional>
#include <iostream>
#include <map>
#include <set>

#include "absl/strings/escaping.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/import.h"
#include "models/formats/onnx/external_path.h"
#include "models/formats/tensors/snapshot.h"
#include "models/inputs/index_file.h"
#include "models/inputs/recordio.h"
#include "server/engine/request/data.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"
#include "server/engine/request/workload.h"
#include "server/reports/common/table.h"
#include "server/runs/chunk_store.h"

namespace zooparity::cli {
namespace {

// The list of a file's pieces must fit in one chunk.
constexpr int64_t kMostPieces = 50'000;

class Uploader {
 public:
  Uploader(const Client& client, Uploaded& uploaded) : client_(client), summary_(uploaded) {}

  // Each returns the file's entry for Comparison.uploads.
  absl::StatusOr<std::string> SendWhole(const File& file) {
    if (file.size() > kMostPieces * kUsualChunk)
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

  absl::StatusOr<std::string> SendOnce(const std::string& path) {
    if (summary_.whole_files.contains(path)) return summary_.whole_files.at(path);
    ASSIGN_OR_RETURN(const File file, File::Open(path));
    ASSIGN_OR_RETURN(std::string upload, SendWhole(file));
    return summary_.whole_files[path] = std::move(upload);
  }

 private:
  absl::Status AddRange(const File& file, int64_t start, int64_t end) {
    for (int64_t offset = start; offset < end; offset += kUsualChunk) {
      ASSIGN_OR_RETURN(const std::string bytes,
                       file.Read(offset, std::min(kUsualChunk, end - offset)));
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
  Uploaded& summary_;
  // Of the file in hand. The ranges are an offset and a length, by digest.
  v1::Upload upload_;
  std::map<std::string, std::pair<int64_t, int64_t>> ranges_;
};

bool IsHere(const std::string& path) { return !path.empty() && Files().Exists(path); }

bool HasModelHere(const v1::Comparison& request) {
  return IsModelFile(request.model(), Files()) && IsHere(request.model());
}

// The files of this machine that the request names, and those that belong to them by their names.
std::set<std::string> NamedFiles(v1::Comparison request) {
  if (!HasModelHere(request)) request.clear_model();
  if (request.weights().empty() && !request.model().empty())
    request.set_weights(FindMxnetWeights(request.model(), Files()).value_or(""));
  const std::vector<std::string> traces = TracePaths(request);
  std::set<std::string> paths(traces.begin(), traces.end());
  for (const RequestField& field : FieldsWith(&v1::Setting::is_path)) {
    for (const std::string& path : field.Texts(request)) paths.insert(path);
  }
  if (const auto parts = SnapshotFiles(request.weights(), Files());
      !request.weights().empty() && !parts.empty()) {
    paths.erase(request.weights());
    paths.insert(parts.begin(), parts.end());
  }
  // With a trace the data go whole, and their index says which of the records are to be read.
  if (!traces.empty() && IsHere(request.data()) && !HoldsTensors(request.data(), Files()))
    paths.insert(IndexPathFor(request.data()));
  std::erase_if(paths, std::not_fn(IsHere));
  return paths;
}

// Only the records that the runs read are sent. With a trace, only the server knows the seed.
bool SendsSomeRecords(const v1::Comparison& request) {
  return IsHere(request.data()) && !HoldsTensors(request.data(), Files()) &&
         TracePaths(request).empty();
}

absl::Status UploadRecords(Uploader& uploader, v1::Comparison& request) {
  v1::Comparison full = WithDefaults(request);
  // The records depend on the batch, which a model's file may fix.
  if (!request.has_batch() && HasModelHere(request)) {
    v1::Comparison local = request;
    if (!IsHere(local.weights())) local.clear_weights();
    ASSIGN_OR_RETURN(const LoadedModel model, LoadModel(local, Files()));
    full.set_batch(model.request.batch());
  }
  ASSIGN_OR_RETURN(const SelectedRecords records, SelectRecords(full, Files(), kMostPieces));
  ASSIGN_OR_RETURN(const File file, File::Open(request.data()));
  auto& uploads = *request.mutable_uploads();
  ASSIGN_OR_RETURN(uploads[request.data()], uploader.SendRecords(file, records.selection));
  if (records.omission.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(File note, File::CreateInMemory(OmissionPathFor(request.data())));
  RETURN_IF_ERROR(note.Append(records.omission));
  ASSIGN_OR_RETURN(uploads[note.name()], uploader.SendWhole(note));
  return absl::OkStatus();
}

absl::Status UploadWhole(Uploader& uploader, const std::string& path, v1::Comparison& request) {
  ASSIGN_OR_RETURN((*request.mutable_uploads())[path], uploader.SendOnce(path));
  return absl::OkStatus();
}

// The server names these files, and neither it nor the model is trusted. So each must lie in the
// model's folder, and its name must occur in the model.
absl::Status UploadExternalData(const Client& client, Uploader& uploader, v1::Comparison& request) {
  ASSIGN_OR_RETURN(const v1::MissingFiles missing, client.FindMissingFiles(request));
  if (missing.locations().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const File model, File::Open(request.model()));
  ASSIGN_OR_RETURN(const std::string bytes, model.Read(0, model.size()));
  std::vector<std::string> paths;
  for (const std::string& location : missing.locations()) {
    const absl::StatusOr<std::filesystem::path> path =
        ExternalPathOf(request.model(), location, Files());
    RETURN_IF_ERROR(At(request.model(), path.status()));
    if (bytes.find(location) == std::string::npos)
      return Refusal("the server asked for ", Quoted(location), ", which ", request.model(),
                     " does not name");
    paths.push_back(*path);
  }
  for (const std::string& path : paths)
    RETURN_IF_ERROR(
        At(request.model() + ": its external data", UploadWhole(uploader, path, request)));
  return absl::OkStatus();
}

}  // namespace

void Uploaded::Announce() const {
  if (needed_bytes == 0) return;
  std::cerr << "zooparity: uploaded " << Grouped(sent_bytes) << " of " << Grouped(needed_bytes)
            << " bytes" << (sent_bytes < needed_bytes ? "; the server had the rest\n" : "\n");
}

absl::Status CheckText(const v1::Comparison& request) {
  for (const RequestField& field : RequestFields()) {
    for (const std::string& text : field.Texts(request)) {
      if (!IsUtf8(text)) return Refusal("'", text, "' is not valid UTF-8");
    }
  }
  return absl::OkStatus();
}

absl::Status UploadFiles(const Client& client, v1::Comparison& request, Uploaded& uploaded) {
  RETURN_IF_ERROR(CheckRanges(WithDefaults(request)));
  // Those of an earlier attempt may be lost, and the server would not name them again.
  request.clear_uploads();
  Uploader uploader(client, uploaded);
  for (const std::string& path : NamedFiles(request)) {
    RETURN_IF_ERROR(path == request.data() && SendsSomeRecords(request)
                        ? UploadRecords(uploader, request)
                        : UploadWhole(uploader, path, request));
  }
  return HasModelHere(request) ? UploadExternalData(client, uploader, request) : absl::OkStatus();
}

}  // namespace zooparity::cli
