#include "models/inputs/list_file.h"

#include <utf8proc.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <memory>
#include <utility>

#include "absl/strings/str_replace.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_table.h"
#include "models/inputs/image_record.h"

namespace zooparity {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::vector<float>> ParseLabels(std::span<const std::string> fields) {
  std::vector<float> labels;
  for (const std::string& field : fields) {
    const std::optional<double> label = ParseNumber(field);
    if (labels.empty() && !(label && IsClassNumber(*label, kMaxClasses))) {
      return Refusal("the label ", Quoted(field), " is not a class number (0, 1, 2, ...)");
    }
    if (!label || std::abs(*label) > std::numeric_limits<float>::max()) {
      return Refusal("the label ", Quoted(field), " is not a number");
    }
    labels.push_back(static_cast<float>(*label));
  }
  return labels;
}

std::string Normalize(const std::string& text, decltype(&utf8proc_NFC) form) {
  const std::unique_ptr<uint8_t, void (*)(void*)> result(
      form(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : text;
}

// The list may come from another system: Windows separates with backslashes, and macOS writes an
// accent apart from its letter. A file with the very name that is written comes first.
fs::path ResolvePath(const std::string& written, const fs::path& root) {
  std::error_code error;
  if (fs::exists(root / written, error)) return root / written;
  const std::string path = absl::StrReplaceAll(written, {{"\\", "/"}});
  for (const auto form : {utf8proc_NFC, utf8proc_NFD}) {
    fs::path candidate = root / Normalize(path, form);
    if (fs::exists(candidate, error)) return candidate;
  }
  return root / path;
}

absl::StatusOr<ListedImage> ParseRow(std::span<const std::string> fields, const fs::path& root) {
  if (fields.size() < 3) return Refusal("expected an index, a label and a path, with tabs between");
  const std::optional<int64_t> id = ParseWholeNumber(fields.front());
  if (!id) return Refusal("the index ", Quoted(fields.front()), " is not a whole number");
  ASSIGN_OR_RETURN(std::vector<float> labels, ParseLabels(fields.subspan(1, fields.size() - 2)));
  return ListedImage{.id = static_cast<uint64_t>(*id),
                     .labels = std::move(labels),
                     .path = ResolvePath(fields.back(), root)};
}

}  // namespace

absl::StatusOr<Listing> ReadListFile(const fs::path& path, const fs::path& root) {
  std::vector<ListedImage> images;
  const auto add_row = [&](int64_t line_number, std::span<const std::string> row) -> absl::Status {
    ASSIGN_OR_RETURN(ListedImage image, ParseRow(row, root));
    image.line_number = line_number;
    images.push_back(std::move(image));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const File file, File::Open(path));
  RETURN_IF_ERROR(ReadTextTable(file, add_row));

  const std::vector<float> samples[] = {images.front().labels, images[images.size() / 2].labels,
                                        images.back().labels};
  if (AreDetectionLabels(samples)) {
    return Refusal(path.native(), ": line ", images.front().line_number,
                   ": the labels are boxes for object detection, not classes");
  }
  return Listing{.images = std::move(images)};
}

}  // namespace zooparity
