#include "server/runs/chunk_store.h"

#include <openssl/sha.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "server/runs/state_folder.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {
namespace {

constexpr std::chrono::hours kLongestUpload(1);

}  // namespace

std::string DigestOf(absl::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

absl::StatusOr<std::unique_ptr<ChunkStore>> ChunkStore::Open(
    const std::optional<std::filesystem::path>& folder, int64_t capacity) {
  const std::string path = folder ? (*folder / kUploadsFile).string() : "";
  std::unique_ptr<ChunkStore> store(new ChunkStore(path, capacity));
  absl::Status status = store->CreateSchema();
  // Nothing is lost with it, so a file that a power cut has damaged is begun anew.
  if (!status.ok() && !absl::IsResourceExhausted(status)) {
    store.reset();
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
    store.reset(new ChunkStore(path, capacity));
    status = store->CreateSchema();
  }
  // A server must start on a full disk, since only then can it make room.
  if (absl::IsResourceExhausted(status)) return store;
  RETURN_IF_ERROR(status);
  // The limit may have been lowered. If this fails, the file only stays larger than it need be.
  if (store->DropDownTo(capacity).ok() &&
      store->database_.Bytes().value_or(0) > store->stored_bytes_ / 10 * 11 + (1 << 20))
    store->ShrinkFile().IgnoreError();
  return store;
}

void ChunkStore::Share(Disk disk) {
  disk_ = std::move(disk);
  database_.OnFullDisk(disk_.spend_reserve);
}

// The times are in a table of their own, since changing a row writes all of it again.
absl::Status ChunkStore::CreateSchema() {
  RETURN_IF_ERROR(database_.Execute("PRAGMA synchronous = OFF"));
  ASSIGN_OR_RETURN(const int64_t bytes, database_.Bytes());
  if (bytes == 0) RETURN_IF_ERROR(database_.Execute("PRAGMA auto_vacuum = INCREMENTAL"));
  for (const char* statement :
       {"CREATE TABLE IF NOT EXISTS chunks (digest BLOB PRIMARY KEY, data BLOB NOT NULL)",
        "CREATE TABLE IF NOT EXISTS wanted (sequence INTEGER PRIMARY KEY AUTOINCREMENT, digest "
        "BLOB NOT NULL UNIQUE)"}) {
    RETURN_IF_ERROR(database_.Execute(statement));
  }
  RETURN_IF_ERROR(database_.Delete([&] {
    return database_.Execute("DELETE FROM chunks WHERE digest NOT IN (SELECT digest FROM wanted)");
  }));
  ASSIGN_OR_RETURN(stored_bytes_,
                   database_.Number("SELECT coalesce(sum(length(data)), 0) FROM chunks"));
  has_schema_ = true;
  return absl::OkStatus();
}

absl::StatusOr<bool> ChunkStore::Want(const std::string& digest) {
  if (!has_schema_) return false;
  absl::StatusOr<std::vector<std::string>> rows = database_.Query(
      "REPLACE INTO wanted (digest) SELECT digest FROM chunks WHERE digest = ? RETURNING sequence",
      {digest});
  // On a full disk the chunk only keeps its place in the order.
  if (absl::IsResourceExhausted(rows.status()))
    rows = database_.Query("SELECT 1 FROM chunks WHERE digest = ?", {digest});
  RETURN_IF_ERROR(rows.status());
  return !rows->empty();
}

absl::StatusOr<bool> ChunkStore::Has(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(const bool is_known, Want(digest));
  if (is_known) AwaitRun(digest);
  return is_known;
}

void ChunkStore::AwaitRun(const std::string& digest) {
  Awaited& awaited = awaiting_[digest];
  const Clock::time_point now = Clock::now();
  awaited = {awaited.until < now ? 1 : awaited.runs + 1, now + kLongestUpload};
}

absl::StatusOr<std::string> ChunkStore::Put(const std::string& bytes) {
  if (bytes.empty() || std::ssize(bytes) > std::min(kLargestChunk, capacity_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a chunk must have 1 to ", std::min(kLargestChunk, capacity_), " bytes"));
  }
  std::string digest = DigestOf(bytes);
  ASSIGN_OR_RETURN(const bool is_known, Has(digest));
  if (is_known) return digest;
  const auto insert = [&] {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(Insert(digest, bytes));
    AwaitRun(digest);
    return absl::OkStatus();
  };
  absl::Status status = disk_.store ? disk_.store(std::ssize(bytes), insert) : insert();
  if (absl::IsResourceExhausted(status) && !disk_.store && Evict(2 * kLargestChunk, {}).ok())
    status = insert();
  if (status.ok()) return digest;
  if (!absl::IsResourceExhausted(status)) return status;
  // No run will come of an upload that does not fit, and it must not keep the disk full.
  const std::lock_guard lock(mutex_);
  awaiting_.clear();
  return FullDiskError("uploads");
}

absl::Status ChunkStore::Insert(const std::string& digest, const std::string& bytes) {
  if (!has_schema_) RETURN_IF_ERROR(CreateSchema());
  ASSIGN_OR_RETURN(const bool is_known, Want(digest));
  if (is_known) return absl::OkStatus();
  RETURN_IF_ERROR(DropDownTo(capacity_ - std::ssize(bytes)));
  RETURN_IF_ERROR(database_.Transact([&] {
    RETURN_IF_ERROR(database_.Execute("INSERT INTO chunks VALUES (?, ?)", {digest, bytes}));
    return database_.Execute("REPLACE INTO wanted (digest) VALUES (?)", {digest});
  }));
  stored_bytes_ += std::ssize(bytes);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ChunkStore::Get(const std::string& digest) {
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(const bool is_known, Want(digest));
  lock.unlock();
  if (is_known) {
    ASSIGN_OR_RETURN(std::vector<std::string> rows,
                     database_.Query("SELECT data FROM chunks WHERE digest = ?", {digest}));
    if (!rows.empty() && DigestOf(rows[0]) == digest) return std::move(rows[0]);
    lock.lock();
    RETURN_IF_ERROR(Drop(digest));
  }
  return DroppedError();
}

absl::Status ChunkStore::CheckHas(const std::vector<std::string>& uploads) {
  const std::lock_guard lock(mutex_);
  for (const std::string& digest : ChunksOf(uploads)) {
    ASSIGN_OR_RETURN(const bool is_known, Want(digest));
    if (!is_known) return DroppedError();
  }
  return absl::OkStatus();
}

absl::Status ChunkStore::DroppedError() const {
  return absl::NotFoundError(absl::StrCat(
      "the server has dropped a part of its upload, since it keeps only ", capacity_ >> 20,
      " MiB, and less on a full disk; if the run's files are larger, raise its --upload-limit, and "
      "otherwise submit the run again"));
}

absl::StatusOr<int64_t> ChunkStore::Evict(int64_t bytes, const std::vector<std::string>& uploads) {
  const std::lock_guard lock(mutex_);
  if (!has_schema_) return 0;
  ASSIGN_OR_RETURN(const int64_t before, database_.Bytes());
  // A file that must be copied in order to shrink keeps as little as it can.
  ASSIGN_OR_RETURN(const bool can_shrink, database_.CanShrink());
  const int64_t stored = stored_bytes_, goal = can_shrink ? stored - bytes : 0;
  const std::set<std::string> kept = ChunksOf(uploads);
  std::erase_if(awaiting_,
                [now = Clock::now()](const auto& chunk) { return chunk.second.until < now; });
  ASSIGN_OR_RETURN(const std::vector<std::string> digests,
                   database_.Query("SELECT digest FROM wanted ORDER BY sequence"));
  for (const std::string& digest : digests) {
    if (stored_bytes_ <= goal) break;
    if (!kept.contains(digest) && !awaiting_.contains(digest)) RETURN_IF_ERROR(Drop(digest));
  }
  if (can_shrink || stored_bytes_ < before / 2) RETURN_IF_ERROR(ShrinkFile());
  ASSIGN_OR_RETURN(const int64_t after, database_.Bytes());
  return std::max<int64_t>(before - after, 0);
}

void ChunkStore::NoteSubmitted(const std::vector<std::string>& uploads) {
  const std::lock_guard lock(mutex_);
  for (const std::string& digest : ChunksOf(uploads)) {
    const auto chunk = awaiting_.find(digest);
    if (chunk != awaiting_.end() && --chunk->second.runs == 0) awaiting_.erase(chunk);
  }
}

std::set<std::string> ChunkStore::ChunksOf(const std::vector<std::string>& uploads) {
  std::set<std::string> chunks;
  for (const std::string& hex : std::set(uploads.begin(), uploads.end())) {
    if (!std::ranges::all_of(hex, absl::ascii_isxdigit)) continue;
    const std::string& digest = *chunks.insert(absl::HexStringToBytes(hex)).first;
    const absl::StatusOr<std::vector<std::string>> rows =
        database_.Query("SELECT data FROM chunks WHERE digest = ?", {digest});
    v1::Upload upload;
    if (!rows.ok() || rows->empty() || !upload.ParseFromString(rows->front())) continue;
    for (const v1::Upload::Piece& piece : upload.pieces()) chunks.insert(piece.digest());
  }
  return chunks;
}

absl::Status ChunkStore::DropDownTo(int64_t bytes) {
  while (stored_bytes_ > bytes) {
    ASSIGN_OR_RETURN(const std::vector<std::string> oldest,
                     database_.Query("SELECT digest FROM wanted ORDER BY sequence LIMIT 1"));
    if (oldest.empty()) break;
    RETURN_IF_ERROR(Drop(oldest[0]));
  }
  return absl::OkStatus();
}

absl::Status ChunkStore::Drop(const std::string& digest) {
  ASSIGN_OR_RETURN(
      const int64_t bytes,
      database_.Number("SELECT coalesce(sum(length(data)), 0) FROM chunks WHERE digest = ?",
                       {digest}));
  RETURN_IF_ERROR(database_.Delete([&] {
    RETURN_IF_ERROR(database_.Execute("DELETE FROM chunks WHERE digest = ?", {digest}));
    return database_.Execute("DELETE FROM wanted WHERE digest = ?", {digest});
  }));
  stored_bytes_ -= bytes;
  awaiting_.erase(digest);
  // The next chunk usually takes its pages.
  constexpr int64_t kSlackPages = 2048;
  return database_.Shrink(kSlackPages);
}

absl::Status ChunkStore::ShrinkFile() {
  ASSIGN_OR_RETURN(const bool can_shrink, database_.CanShrink());
  return can_shrink ? database_.Shrink() : database_.Rebuild();
}

}  // namespace zooparity
