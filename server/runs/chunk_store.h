#ifndef ZOOPARITY_SERVER_RUNS_CHUNK_STORE_H_
#define ZOOPARITY_SERVER_RUNS_CHUNK_STORE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "server/runs/database.h"

namespace zooparity {

inline constexpr int64_t kLargestChunk = 3 << 20;

// The 32 bytes of a SHA-256.
std::string DigestOf(absl::string_view bytes);

// The pieces of uploaded files, by digest. It is a cache: what a client finds missing, it sends
// again. Thread-safe.
class ChunkStore {
 public:
  static constexpr int64_t kDefaultCapacity = int64_t{16} << 30;

  // In `folder`, which the caller holds; or in a temporary file that has no name. Beyond `capacity`
  // bytes it drops what was wanted least recently.
  static absl::StatusOr<std::unique_ptr<ChunkStore>> Open(
      const std::optional<std::filesystem::path>& folder, int64_t capacity);

  int64_t capacity() const { return capacity_; }

  // Asking counts as wanting it.
  absl::StatusOr<bool> Has(const std::string& digest);

  // Returns the digest.
  absl::StatusOr<std::string> Put(const std::string& bytes);

  // NotFound if it was never sent, was dropped, or has been damaged since.
  absl::StatusOr<std::string> Get(const std::string& digest);

 private:
  ChunkStore(const std::string& path, int64_t capacity)
      : database_(path, "uploads"), capacity_(capacity) {}

  absl::Status CreateSchema();
  // Needs `mutex_` held.
  absl::Status Drop(const std::string& digest);

  Database database_;
  const int64_t capacity_;
  std::mutex mutex_;
  int64_t stored_bytes_ = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_CHUNK_STORE_H_
