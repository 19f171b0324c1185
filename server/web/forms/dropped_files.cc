#include "server/web/forms/dropped_files.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "models/inputs/image_format.h"
#include "server/engine/verdict/wording.h"
#include "server/runs/request_files.h"
#include "server/runs/upload_writer.h"
#include "server/web/forms/photos.h"

namespace zooparity {
namespace {

constexpr const char* kPackedPhotos = "photos.rec";

class FileReceiver final : public Receiver {
 public:
  explicit FileReceiver(ChunkStore& chunks) : writer_(chunks) {}

  absl::Status Append(absl::string_view bytes) override {
    absl::StrAppend(&start_, bytes.substr(0, kSignatureBytes - start_.size()));
    return writer_.Append(bytes);
  }

  absl::StatusOr<Response> Finish() override {
    ASSIGN_OR_RETURN(const std::string upload, writer_.Finish());
    return Response{"application/json", absl::StrCat(R"({"upload":")", upload, R"(","is_photo":)",
                                                     FormatOf(start_) ? "true" : "false", "}")};
  }

 private:
  UploadWriter writer_;
  std::string start_;
};

absl::Status Enter(const std::string& path, const std::string& upload, v1::Comparison& request) {
  if (request.mutable_uploads()->insert({path, upload}).first->second == upload)
    return absl::OkStatus();
  return Refusal("two different files are named ", path, "; remove or rename one");
}

bool HasEnding(const std::string& path, const std::vector<const char*>& endings) {
  return std::ranges::any_of(
      endings, [&](const char* ending) { return absl::EndsWithIgnoreCase(path, ending); });
}

absl::StatusOr<std::string> MainFileOf(const std::vector<std::string>& paths,
                                       const RequestField& field) {
  if (paths.size() == 1) return paths.front();
  const int number = field.descriptor().number();
  std::vector<std::string> candidates = paths;
  std::erase_if(candidates, [&](const std::string& path) {
    return number == v1::Comparison::kModelFieldNumber
               ? !HasEnding(path, {".onnx", ".json"})
               : number == v1::Comparison::kDataFieldNumber && HasEnding(path, {".idx", ".lst"});
  });
  if (candidates.size() == 1) return candidates.front();
  return Refusal("it is not clear which of ", FirstFew(candidates.empty() ? paths : candidates),
                 " is the ", field.descriptor().name(), "; remove the others");
}

// As in `zooparity pack`, a damaged photo counts, so that it is refused and not left out.
absl::StatusOr<std::vector<std::string>> PhotosAmong(const std::vector<std::string>& paths,
                                                     const Files& files) {
  std::vector<std::string> photos, others;
  for (const std::string& path : paths) {
    // It is large, and opening it would copy it.
    if (HasEnding(path, {".rec", ".safetensors"})) {
      others.push_back(path);
      continue;
    }
    ASSIGN_OR_RETURN(const File file, files.Open(path));
    ASSIGN_OR_RETURN(const std::string start, file.Read(0, kSignatureBytes));
    if (IsNamedAsImage(path) || FormatOf(start)) photos.push_back(path);
  }
  if (photos.empty() || others.empty()) return photos;
  return Refusal("the data are either photos or ", others.front(), "; remove one or the other");
}

absl::StatusOr<std::string> StorePhotos(const std::vector<std::string>& photos, const Files& files,
                                        ChunkStore& chunks) {
  constexpr int64_t kPartBytes = 1 << 20;
  // A decoded photo may take a gigabyte.
  static std::mutex decoding;
  const std::lock_guard lock(decoding);
  ASSIGN_OR_RETURN(const File records, PackPhotos(photos, files, kPackedPhotos));
  RETURN_IF_ERROR(CheckFitsUploadLimit(records.size(), chunks));
  UploadWriter writer(chunks);
  for (int64_t offset = 0; offset < records.size(); offset += kPartBytes) {
    ASSIGN_OR_RETURN(const std::string bytes, records.Read(offset, kPartBytes));
    RETURN_IF_ERROR(writer.Append(bytes));
  }
  return writer.Finish();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Receiver>> ReceiveFile(int64_t length, ChunkStore& chunks) {
  if (const absl::Status fits = CheckFitsUploadLimit(length, chunks); !fits.ok())
    return absl::OutOfRangeError(fits.message());
  return std::make_unique<FileReceiver>(chunks);
}

std::string FilesName(const RequestField& field) { return field.setting().flag() + ".file"; }

absl::StatusOr<bool> TakeDroppedFiles(const UrlFields& form, const RequestField& field,
                                      ChunkStore& chunks, v1::Comparison& request) {
  v1::Comparison dropped;
  for (const std::string& entry : form.All(FilesName(field))) {
    const std::pair<std::string, std::string> words =
        absl::StrSplit(entry, absl::MaxSplits(' ', 1));
    if (words.second.empty()) return Refusal("a dropped file has no name");
    RETURN_IF_ERROR(Enter(words.second, words.first, dropped));
  }
  std::vector<std::string> paths;
  for (const auto& [path, upload] : dropped.uploads()) paths.push_back(path);
  if (paths.empty()) return false;
  if (paths.size() > kMostDroppedFiles)
    return Refusal("it takes at most ", kMostDroppedFiles, " files; `zooparity pack` takes more");
  std::ranges::sort(paths);

  const FileSources sources{chunks};
  ASSIGN_OR_RETURN(const RequestFiles files, RequestFiles::Of(dropped, sources));
  if (field.descriptor().number() == v1::Comparison::kDataFieldNumber) {
    ASSIGN_OR_RETURN(const std::vector<std::string> photos, PhotosAmong(paths, files));
    if (!photos.empty()) {
      ASSIGN_OR_RETURN(const std::string upload, StorePhotos(photos, files, chunks));
      RETURN_IF_ERROR(Enter(kPackedPhotos, upload, request));
      request.set_data(kPackedPhotos);
      return true;
    }
  }
  ASSIGN_OR_RETURN(const std::string main, MainFileOf(paths, field));
  for (const auto& [path, upload] : dropped.uploads())
    RETURN_IF_ERROR(Enter(path, upload, request));
  RETURN_IF_ERROR(field.Parse({main}, request));
  return true;
}

}  // namespace zooparity
