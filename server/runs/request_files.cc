#include "server/runs/request_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

absl::StatusOr<v1::Upload> ReadUpload(const std::string& hex, ChunkStore& chunks) {
  if (hex.size() != 64 || !std::ranges::all_of(hex, absl::ascii_isxdigit))
    return Refusal("its upload is not named by a SHA-256 in hex");
  ASSIGN_OR_RETURN(const std::string bytes, chunks.Get(absl::HexStringToBytes(hex)));
  v1::Upload upload;
  if (!upload.ParseFromString(bytes) || upload.size() < 1 || upload.records() < 0)
    return Refusal("its upload is malformed");
  return upload;
}

}  // namespace

absl::StatusOr<RequestFiles> RequestFiles::Of(const v1::Comparison& request,
                                              const FileSources& sources) {
  RequestFiles files(sources);
  for (const auto& [path, digest] : request.uploads()) {
    absl::StatusOr<v1::Upload> upload = ReadUpload(digest, sources.chunks);
    RETURN_IF_ERROR(At(path, upload.status()));
    if (upload->records() > 0 && path != request.data())
      return Refusal(path, ": only the data may be uploaded in part");
    files.uploads_[std::filesystem::path(path).lexically_normal()] = *std::move(upload);
  }
  return files;
}

const v1::Upload* RequestFiles::UploadOf(const std::filesystem::path& path) const {
  const auto found = uploads_.find(path.lexically_normal());
  return found == uploads_.end() ? nullptr : &found->second;
}

bool RequestFiles::MayRead(const std::filesystem::path& path) const {
  return std::ranges::any_of(sources_->data_roots, [&](const std::filesystem::path& root) {
    return LiesUnder(Files::Resolve(path), Files::Resolve(root));
  });
}

absl::StatusOr<File> RequestFiles::Open(const std::filesystem::path& path) const {
  if (const v1::Upload* upload = UploadOf(path)) {
    absl::StatusOr<File> file = Assemble(*upload, path);
    return file.ok() ? std::move(file) : At(path.native(), file.status());
  }
  if (MayRead(path)) return Files::Open(path);
  return absl::PermissionDeniedError(
      absl::StrCat(path.native(),
                   ": the client uploaded no such file, and it is under none of the server's "
                   "--data-root folders"));
}

absl::StatusOr<File> RequestFiles::Assemble(const v1::Upload& upload,
                                            const std::string& name) const {
  ASSIGN_OR_RETURN(File file, File::CreateTemporary(name));
  int64_t written = 0;
  for (const v1::Upload::Piece& piece : upload.pieces()) {
    ASSIGN_OR_RETURN(const std::string bytes, sources_->chunks.Get(piece.digest()));
    const bool fits =
        piece.offset() == file.size() || (upload.records() > 0 && piece.offset() > file.size());
    if (!fits || std::ssize(bytes) > upload.size() - piece.offset())
      return Refusal("the pieces of its upload do not fit together");
    if ((written += std::ssize(bytes)) > sources_->chunks.capacity())
      return Refusal("its upload is larger than the server's --upload-limit");
    RETURN_IF_ERROR(file.SkipTo(piece.offset()));
    RETURN_IF_ERROR(file.Append(bytes));
  }
  if (upload.records() == 0 && file.size() != upload.size())
    return Refusal("its upload lacks its end");
  return file;
}

bool RequestFiles::Exists(const std::filesystem::path& path) const {
  return UploadOf(path) != nullptr || (MayRead(path) && Files::Exists(path));
}

std::vector<std::string> RequestFiles::Beside(const std::filesystem::path& path) const {
  if (UploadOf(path) == nullptr)
    return MayRead(path) ? Files::Beside(path) : std::vector<std::string>();
  std::vector<std::string> names;
  for (const auto& [other, upload] : uploads_) {
    if (other.parent_path() == path.lexically_normal().parent_path())
      names.push_back(other.filename());
  }
  return names;
}

// An upload has no links, and nor has the folder that it came from.
std::filesystem::path RequestFiles::Resolve(const std::filesystem::path& path) const {
  const bool is_clients = UploadOf(path) != nullptr || !MayRead(path);
  return is_clients ? std::filesystem::absolute(path).lexically_normal() : Files::Resolve(path);
}

std::optional<RecordSelection> RequestFiles::SelectionOf(const std::filesystem::path& path) const {
  const v1::Upload* const upload = UploadOf(path);
  if (upload == nullptr || upload->records() == 0) return std::nullopt;
  RecordSelection selection{upload->records()};
  for (const v1::Upload::Piece& piece : upload->pieces()) {
    if (piece.has_record()) selection.offsets[piece.record()] = piece.offset();
  }
  return selection;
}

}  // namespace zooparity
