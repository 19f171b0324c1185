#ifndef ZOOPARITY_SERVER_RUNS_CHUNK_STORE_H_
#define ZOOPARITY_SERVER_RUNS_CHUNK_STORE_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/runs/database.h"

namespace zooparity {

inline constexpr int64_t kLargestChunk = 3 << 20;
// Every client cuts a file at the same places, so that each finds the chunks of the others.
inline constexpr int64_t kUsualChunk = 1 << 20;

// The 32 bytes of a SHA-256.
std::string DigestOf(absl::string_view bytes);

// The pieces of uploaded files, by digest. It is a cache: what a client finds missing, it sends
// again. Thread-safe.
class ChunkStore {
 public:
  static constexpr int64_t kDefaultCapacity = int64_t{16} << 30;

  // What it asks of a server whose history is on the same disk.
  struct Disk {
    // Makes room for a chunk of `bytes`, and calls `write` if there is some.
    std::function<absl::Status(int64_t bytes, const std::function<absl::Status()>& write)> store;
    // As for Database::OnFullDisk.
    std::function<void()> spend_reserve;
  };

  // In `folder`, which the caller holds; or in a temporary file that has no name. Beyond `capacity`
  // bytes, or on a full disk, it drops what was wanted least recently.
  static absl::StatusOr<std::unique_ptr<ChunkStore>> Open(
      const std::optional<std::filesystem::path>& folder, int64_t capacity);

  // Call it before other threads use the store.
  void Share(Disk disk);

  int64_t capacity() const { return capacity_; }

  // Asking counts as wanting it.
  absl::StatusOr<bool> Has(const std::string& digest);

  // Returns the digest.
  absl::StatusOr<std::string> Put(const std::string& bytes);

  // NotFound if it was never sent, was dropped, or has been damaged since.
  absl::StatusOr<std::string> Get(const std::string& digest);

  // NotFound if it lacks a chunk of the `uploads`, which are values of Comparison.uploads.
  absl::Status CheckHas(const std::vector<std::string>& uploads);

  // Drops chunks to give `bytes` back to the disk, and returns how many it gave. It keeps the
  // `uploads`, which are values of Comparison.uploads, and those that await their run.
  absl::StatusOr<int64_t> Evict(int64_t bytes, const std::vector<std::string>& uploads);

  // A chunk that was sent or asked for awaits its run for an hour, or until this is told of the
  // run.
  void NoteSubmitted(const std::vector<std::string>& uploads);

 private:
  using Clock = std::chrono::steady_clock;

  // The runs that a chunk awaits.
  struct Awaited {
    int runs = 0;
    Clock::time_point until;
  };

  ChunkStore(const std::string& path, int64_t capacity)
      : database_(path, "uploads"), capacity_(capacity) {}

  absl::Status DroppedError() const;

  // All of these need `mutex_` held.
  absl::Status CreateSchema();
  absl::StatusOr<bool> Want(const std::string& digest);
  void AwaitRun(const std::string& digest);
  absl::Status Insert(const std::string& digest, const std::string& bytes);
  absl::Status Drop(const std::string& digest);
  absl::Status DropDownTo(int64_t bytes);
  absl::Status ShrinkFile();
  std::set<std::string> ChunksOf(const std::vector<std::string>& uploads);

  Database database_;
  const int64_t capacity_;
  Disk disk_;
  std::mutex mutex_;
  // False until the disk has had room for the tables.
  bool has_schema_ = false;
  int64_t stored_bytes_ = 0;
  std::map<std::string, Awaited> awaiting_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_CHUNK_STORE_H_
