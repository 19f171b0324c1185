#include "models/inputs/omission.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "models/inputs/recordio.h"

namespace zooparity {
namespace {

// Of listed records, and again of those that are left out.
constexpr int64_t kMostReads = 8192;

// Each is a start and an end.
using Gaps = std::vector<std::pair<int64_t, int64_t>>;

// Empty if they are too many to count, or are not all whole records.
std::optional<int64_t> CountRecords(const File& records, const Gaps& gaps) {
  int64_t count = 0;
  for (auto [offset, end] : gaps) {
    for (; offset < end; ++count) {
      const absl::StatusOr<int64_t> next = FindRecordEnd(records, offset);
      if (!next.ok() || count == kMostReads) return std::nullopt;
      offset = *next;
    }
  }
  return count;
}

}  // namespace

void OmissionFinder::Add(int64_t offset, bool follows_key) {
  const int64_t before = std::exchange(last_, offset);
  if (count_++ == 0) {
    first_ = offset;
    return;
  }
  const Stride stride = {.skips_keys = !follows_key, .length = offset - before, .start = before};
  if (std::ssize(suspects_) == kMostReads) {
    if (stride < suspects_.front()) return;
    std::ranges::pop_heap(suspects_, std::greater());
    suspects_.pop_back();
  }
  suspects_.push_back(stride);
  std::ranges::push_heap(suspects_, std::greater());
}

std::string OmissionFinder::Describe(const File& records, const std::string& index_name) const {
  std::vector<Stride> strides = suspects_;
  strides.push_back({.length = records.size() - last_, .start = last_});
  std::ranges::sort(strides, {}, &Stride::start);
  Gaps gaps;
  if (first_ > 0) gaps.emplace_back(0, first_);
  bool is_inside = false;
  for (const Stride& stride : strides) {
    const int64_t next = stride.start + stride.length;
    // A record that is damaged is refused when it is read.
    const int64_t end = FindRecordEnd(records, stride.start).value_or(next);
    if (end >= next) continue;
    gaps.emplace_back(end, next);
    is_inside |= stride.start != last_;
  }
  if (gaps.empty()) return "";
  int64_t bytes = 0;
  for (const auto& [start, end] : gaps) bytes += end - start;
  const std::optional<int64_t> count = CountRecords(records, gaps);
  return absl::StrFormat(
      "%s lists %d record%s, and leaves out %s%s%d of the %d bytes of %s (%.3g%%). If it is stale, "
      "delete it, and every record is used.",
      index_name, count_, count_ == 1 ? "" : "s",
      is_inside && count_ - 1 > kMostReads ? "at least " : "",
      count ? absl::StrCat(*count, " more: ") : "", bytes, records.size(), records.name(),
      100 * static_cast<double>(bytes) / static_cast<double>(records.size()));
}

}  // namespace zooparity
