#ifndef ZOOPARITY_JUDGE_BUFFER_SCANS_H_
#define ZOOPARITY_JUDGE_BUFFER_SCANS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/recording/fingerprint.h"
#include "core/recording/recording.h"
#include "judge/executors/cpu/task_pool.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Reads buffers of a recording once, on all cores. The wait is for memory, so tensors that are the
// same bytes share one pass, and so does the checksum of a buffer that they fill.
class BufferScans {
 public:
  // The result is filled in by the tasks, and lives as long as this object.
  const Scan& Add(const Recording& recording, TensorId id);
  void Add(const wire::Checksum& checksum);
  // Call it once, after all the others.
  void AddTasks(const Recording& recording, const char* activity, std::vector<Task>& tasks);

  // After the tasks have run: the first checksum that does not hold.
  std::optional<wire::Checksum> FindBroken() const;

 private:
  struct Pass {
    void Read(std::span<const std::byte> bytes);

    Scan scan;
    // Empty if it is not wanted.
    std::optional<uint32_t> crc;
  };

  // By length and position, the longest first.
  std::map<std::pair<int64_t, int64_t>, Pass, std::greater<>> passes_;
  std::vector<wire::Checksum> checksums_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_BUFFER_SCANS_H_
