#include "models/inputs/pack.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/refusal.h"
#include "core/base/staged_file.h"
#include "core/base/status_macros.h"
#include "models/inputs/class_folders.h"
#include "models/inputs/image_decoding.h"
#include "models/inputs/image_format.h"
#include "models/inputs/image_record.h"
#include "models/inputs/index_file.h"
#include "models/inputs/list_file.h"
#include "models/inputs/parallel_for.h"
#include "models/inputs/recordio.h"
#include "models/inputs/tiff.h"

namespace zooparity {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Listing> ListSource(const PackOptions& options) {
  const fs::path& source = options.source;
  std::error_code error;
  if (fs::is_directory(source, error)) {
    if (!options.root.empty()) return Refusal(source.native(), ": a root applies only to a .lst");
    return ListClassFolders(source, options.labels_from_names);
  }
  ASSIGN_OR_RETURN(Listing listing, ReadListFile(source, options.root.empty() ? source.parent_path()
                                                                              : options.root));
  if (options.labels_from_names) {
    return Refusal(source.native(), ": labels from names apply only to class folders");
  }
  return listing;
}

struct Payload {
  std::string bytes;
  int pages;
};

absl::StatusOr<Payload> LoadPayload(const ListedImage& image) {
  ASSIGN_OR_RETURN(const File file, File::Open(image.path));
  if (file.size() > kMaxRecordSize) return Refusal(file.name(), ": is over the limit of 512 MiB");
  ASSIGN_OR_RETURN(std::string bytes, file.Read(0, file.size()));
  RETURN_IF_ERROR(At(file.name(), DecodeImage(bytes).status()));
  const int pages = FormatOf(bytes) == ImageFormat::kTiff ? CountTiffPages(bytes) : 1;
  return Payload{
      SerializeImageRecord({.id = image.id, .labels = image.labels, .image = std::move(bytes)}),
      pages};
}

// Appends images to a RecordIO file and its index, and keeps count.
class Packer {
 public:
  Packer(const PackOptions& options, File& records, File& index, std::vector<std::string> skipped)
      : options_(options), records_(records), index_(index), skipped_(std::move(skipped)) {}

  // Loads a few images at a time in parallel, and writes them in order.
  absl::Status AddAll(std::span<const ListedImage> images) {
    constexpr size_t kGroupSize = 64;
    while (!images.empty()) {
      std::vector<absl::StatusOr<Payload>> payloads(std::min(kGroupSize, images.size()));
      RETURN_IF_ERROR(ParallelFor(std::ssize(payloads), [&](int64_t i) {
        payloads[i] = LoadPayload(images[i]);
        return absl::OkStatus();
      }));
      for (size_t i = 0; i < payloads.size(); ++i) {
        RETURN_IF_ERROR(payloads[i].ok() ? Add(images[i], *payloads[i])
                                         : SkipOrStop(images[i], payloads[i].status()));
      }
      images = images.subspan(payloads.size());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<PackSummary> Summarize() const {
    if (count_ == 0) {
      return Refusal(options_.source.native(), ": has no ", kFormatNames, " image that can be read",
                     skipped_.empty() ? "" : " (" + skipped_.front() + ")");
    }
    return PackSummary{.records = count_,
                       .classes = std::ssize(classes_),
                       .largest_label = *classes_.rbegin(),
                       .bytes = records_.size(),
                       .index = index_.name(),
                       .skipped = skipped_};
  }

 private:
  absl::Status Add(const ListedImage& image, const Payload& payload) {
    RETURN_IF_ERROR(index_.Append(FormatIndexLine(image.id, records_.size())));
    RETURN_IF_ERROR(AppendRecord(payload.bytes, records_));
    if (payload.pages > 1) {
      skipped_.push_back(absl::StrCat(image.path.native(), ": all but the first of its ",
                                      payload.pages, " pages"));
    }
    classes_.insert(static_cast<int64_t>(image.labels.front()));
    ++count_;
    return absl::OkStatus();
  }

  absl::Status SkipOrStop(const ListedImage& image, const absl::Status& problem) {
    if (!absl::IsInvalidArgument(problem)) return problem;
    if (options_.skip_unreadable) {
      skipped_.emplace_back(problem.message());
      return absl::OkStatus();
    }
    constexpr absl::string_view kSkip = "--skip-unreadable leaves such files out";
    if (image.line_number == 0) return Refusal(problem.message(), "; ", kSkip);
    std::error_code error;
    return Refusal(options_.source.native(), ": line ", image.line_number, ": ", problem.message(),
                   fs::exists(image.path, error) ? "; " : "; --root says where paths start, and ",
                   kSkip);
  }

  const PackOptions& options_;
  File& records_;
  File& index_;
  std::vector<std::string> skipped_;
  std::set<int64_t> classes_;
  int64_t count_ = 0;
};

absl::Status PublishBoth(StagedFile& records, StagedFile& index, bool overwrite) {
  if (!overwrite) {
    for (StagedFile* staged : {&records, &index}) {
      ASSIGN_OR_RETURN(const bool would_replace, staged->WouldReplaceOtherContents());
      if (would_replace) {
        return Refusal(staged->file().name(),
                       ": already exists, with other contents; --overwrite replaces it");
      }
    }
  }
  RETURN_IF_ERROR(records.Seal());
  RETURN_IF_ERROR(index.Seal());
  RETURN_IF_ERROR(records.Publish());
  return index.Publish();
}

}  // namespace

absl::StatusOr<PackSummary> Pack(const PackOptions& options) {
  // This also keeps swapped arguments from overwriting a list.
  if (!absl::EqualsIgnoreCase(options.output.extension().native(), ".rec")) {
    return Refusal(options.output.native(), ": the output's name must end in .rec");
  }
  ASSIGN_OR_RETURN(Listing listing, ListSource(options));
  ASSIGN_OR_RETURN(const auto records, StagedFile::CreatePrivate(options.output));
  ASSIGN_OR_RETURN(const auto index, StagedFile::CreatePrivate(IndexPathFor(options.output)));
  Packer packer(options, records->file(), index->file(), std::move(listing.skipped));
  RETURN_IF_ERROR(packer.AddAll(listing.images));
  ASSIGN_OR_RETURN(PackSummary summary, packer.Summarize());
  summary.loose_images = listing.loose_images;
  summary.loose_label = listing.loose_label;
  RETURN_IF_ERROR(PublishBoth(*records, *index, options.overwrite));
  return summary;
}

}  // namespace zooparity
