#include "server/runs/upload_writer.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {

absl::Status UploadWriter::Append(absl::string_view bytes) {
  RETURN_IF_ERROR(
      CheckFitsUploadLimit(upload_.size() + std::ssize(pending_) + std::ssize(bytes), chunks_));
  while (!bytes.empty()) {
    const absl::string_view piece = bytes.substr(0, kUsualChunk - pending_.size());
    pending_.append(piece.data(), piece.size());
    bytes.remove_prefix(piece.size());
    if (pending_.size() == kUsualChunk) RETURN_IF_ERROR(Flush());
  }
  return absl::OkStatus();
}

absl::Status UploadWriter::Flush() {
  if (pending_.empty()) return absl::OkStatus();
  v1::Upload::Piece& piece = *upload_.add_pieces();
  piece.set_offset(upload_.size());
  upload_.set_size(upload_.size() + std::ssize(pending_));
  ASSIGN_OR_RETURN(*piece.mutable_digest(), chunks_.Put(std::exchange(pending_, {})));
  return absl::OkStatus();
}

absl::StatusOr<std::string> UploadWriter::Finish() {
  RETURN_IF_ERROR(Flush());
  if (upload_.size() == 0) return Refusal("it is empty");
  ASSIGN_OR_RETURN(const std::string digest, chunks_.Put(upload_.SerializeAsString()));
  return absl::BytesToHexString(digest);
}

absl::Status CheckFitsUploadLimit(int64_t bytes, const ChunkStore& chunks) {
  if (bytes <= chunks.capacity()) return absl::OkStatus();
  return Refusal("the upload is larger than the server's --upload-limit of ",
                 chunks.capacity() >> 20, " MiB");
}

absl::Status StoreInlineFiles(const FileMap& files, ChunkStore& chunks, FileMap& uploads) {
  int64_t bytes = 0;
  for (const auto& [path, content] : files) bytes += std::ssize(content);
  RETURN_IF_ERROR(CheckFitsUploadLimit(bytes, chunks));
  for (const auto& [path, content] : files) {
    UploadWriter writer(chunks);
    RETURN_IF_ERROR(At(path, writer.Append(content)));
    const absl::StatusOr<std::string> upload = writer.Finish();
    RETURN_IF_ERROR(At(path, upload.status()));
    uploads[path] = *upload;
  }
  return absl::OkStatus();
}

}  // namespace zooparity
