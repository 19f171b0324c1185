#include "judge/trace_scan.h"

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "core/base/checksum.h"

namespace zooparity {
namespace {

// What one pass over some bytes shows.
struct Pass {
  void Read(std::span<const std::byte> bytes) {
    // It is still in the cache for the checksum.
    constexpr size_t kPartBytes = size_t{1} << 17;
    for (size_t start = 0; start < bytes.size(); start += kPartBytes) {
      const size_t end = std::min(start + kPartBytes, bytes.size());
      const Scan part = ScanOf(bytes.data(), end, start);
      scan.fingerprint += part.fingerprint;
      scan.are_finite_floats &= part.are_finite_floats;
      if (crc) crc = Checksum(bytes.subspan(start, end - start), *crc);
    }
  }

  Scan scan;
  // Empty if it is not wanted.
  std::optional<uint32_t> crc;
};

}  // namespace

TraceScan ScanTrace(const Recording& recording, const std::vector<wire::Checksum>& checksums,
                    const TaskProgress& progress) {
  // By length and position, the longest first.
  std::map<std::pair<int64_t, int64_t>, Pass, std::greater<>> passes;
  std::vector<const Pass*> of_tensors;
  of_tensors.reserve(recording.program().tensors_size());
  for (TensorId id = 0; id < recording.program().tensors_size(); ++id)
    of_tensors.push_back(
        &passes[{std::ssize(recording.Buffer(id)), recording.plan().buffers(id).offset()}]);
  for (const wire::Checksum& checksum : checksums)
    passes[{checksum.length(), checksum.position()}].crc = 0;

  std::vector<Task> tasks;
  for (auto& entry : passes) {
    const std::span bytes = recording.bytes().subspan(entry.first.second, entry.first.first);
    tasks.push_back({0, [&pass = entry.second, bytes] { pass.Read(bytes); }});
  }
  TraceScan result;
  for (const auto& [activity, seconds] : RunTasks(std::move(tasks), progress))
    result.core_seconds += seconds;
  for (const Pass* pass : of_tensors) result.scans.push_back(pass->scan);
  const auto broken = std::ranges::find_if(checksums, [&](const wire::Checksum& checksum) {
    return passes.at({checksum.length(), checksum.position()}).crc != checksum.crc();
  });
  if (broken != checksums.end()) result.broken = *broken;
  return result;
}

}  // namespace zooparity
