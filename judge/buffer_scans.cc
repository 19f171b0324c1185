#include "judge/buffer_scans.h"

#include <algorithm>
#include <span>

#include "core/base/checksum.h"

namespace zooparity {

void BufferScans::Pass::Read(std::span<const std::byte> bytes) {
  // A part of this size is still in the cache when its checksum is taken.
  constexpr size_t kPartBytes = size_t{1} << 17;
  for (size_t start = 0; start < bytes.size(); start += kPartBytes) {
    const size_t end = std::min(start + kPartBytes, bytes.size());
    const Scan part = ScanOf(bytes.data(), end, start);
    scan.fingerprint += part.fingerprint;
    scan.are_finite_floats &= part.are_finite_floats;
    if (crc) crc = Checksum(bytes.subspan(start, end - start), *crc);
  }
}

const Scan& BufferScans::Add(const Recording& recording, TensorId id) {
  return passes_[{std::ssize(recording.Buffer(id)), recording.plan().buffers(id).offset()}].scan;
}

void BufferScans::Add(const wire::Checksum& checksum) {
  passes_[{checksum.length(), checksum.position()}].crc = 0;
  checksums_.push_back(checksum);
}

void BufferScans::AddTasks(const Recording& recording, const char* activity,
                           std::vector<Task>& tasks) {
  for (auto& entry : passes_) {
    const std::span bytes = recording.bytes().subspan(entry.first.second, entry.first.first);
    tasks.push_back({0, [&pass = entry.second, bytes] { pass.Read(bytes); }, activity});
  }
}

std::optional<wire::Checksum> BufferScans::FindBroken() const {
  for (const wire::Checksum& checksum : checksums_) {
    if (passes_.at({checksum.length(), checksum.position()}).crc != checksum.crc()) return checksum;
  }
  return std::nullopt;
}

}  // namespace zooparity
