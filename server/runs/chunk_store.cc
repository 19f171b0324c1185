#include "server/runs/chunk_store.h"

#include <openssl/sha.h>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"

namespace zooparity {

std::string DigestOf(absl::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

absl::StatusOr<std::unique_ptr<ChunkStore>> ChunkStore::Open(
    const std::optional<std::filesystem::path>& folder, int64_t capacity) {
  const std::string path = folder ? (*folder / "uploads1.sqlite").string() : "";
  std::unique_ptr<ChunkStore> store(new ChunkStore(path, capacity));
  if (store->CreateSchema().ok()) return store;
  // Nothing is lost with it, so a file that a power cut has damaged is begun anew.
  store.reset();
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
  store.reset(new ChunkStore(path, capacity));
  RETURN_IF_ERROR(store->CreateSchema());
  return store;
}

// The times are in a table of their own, since changing a row writes all of it again.
absl::Status ChunkStore::CreateSchema() {
  for (const char* statement :
       {"PRAGMA synchronous = OFF",
        "CREATE TABLE IF NOT EXISTS chunks (digest BLOB PRIMARY KEY, data BLOB NOT NULL)",
        "CREATE TABLE IF NOT EXISTS wanted (sequence INTEGER PRIMARY KEY AUTOINCREMENT, digest "
        "BLOB NOT NULL UNIQUE)",
        "DELETE FROM chunks WHERE digest NOT IN (SELECT digest FROM wanted)"}) {
    RETURN_IF_ERROR(database_.Query(statement).status());
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> sum,
                   database_.Query("SELECT coalesce(sum(length(data)), 0) FROM chunks"));
  stored_bytes_ = std::stoll(sum.at(0));
  return absl::OkStatus();
}

absl::StatusOr<bool> ChunkStore::Has(const std::string& digest) {
  ASSIGN_OR_RETURN(const std::vector<std::string> rows,
                   database_.Query("REPLACE INTO wanted (digest) SELECT digest FROM chunks WHERE "
                                   "digest = ? RETURNING sequence",
                                   {digest}));
  return !rows.empty();
}

absl::StatusOr<std::string> ChunkStore::Put(const std::string& bytes) {
  if (bytes.empty() || std::ssize(bytes) > std::min(kLargestChunk, capacity_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a chunk must have 1 to ", std::min(kLargestChunk, capacity_), " bytes"));
  }
  std::string digest = DigestOf(bytes);
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(const bool is_known, Has(digest));
  if (is_known) return digest;
  while (stored_bytes_ + std::ssize(bytes) > capacity_) {
    ASSIGN_OR_RETURN(const std::vector<std::string> oldest,
                     database_.Query("SELECT digest FROM wanted ORDER BY sequence LIMIT 1"));
    if (oldest.empty()) break;
    RETURN_IF_ERROR(Drop(oldest[0]));
  }
  RETURN_IF_ERROR(database_.Query("INSERT INTO chunks VALUES (?, ?)", {digest, bytes}).status());
  stored_bytes_ += std::ssize(bytes);
  RETURN_IF_ERROR(Has(digest).status());
  return digest;
}

absl::StatusOr<std::string> ChunkStore::Get(const std::string& digest) {
  RETURN_IF_ERROR(Has(digest).status());
  ASSIGN_OR_RETURN(std::vector<std::string> rows,
                   database_.Query("SELECT data FROM chunks WHERE digest = ?", {digest}));
  if (!rows.empty() && DigestOf(rows[0]) == digest) return std::move(rows[0]);
  const std::lock_guard lock(mutex_);
  if (!rows.empty()) RETURN_IF_ERROR(Drop(digest));
  return absl::NotFoundError(absl::StrCat(
      "the server has dropped a part of its upload, since it keeps only ", capacity_ >> 20,
      " MiB; if the run's files are larger, raise its --upload-limit, and otherwise submit the run "
      "again"));
}

absl::Status ChunkStore::Drop(const std::string& digest) {
  ASSIGN_OR_RETURN(
      const std::vector<std::string> sizes,
      database_.Query("DELETE FROM chunks WHERE digest = ? RETURNING length(data)", {digest}));
  for (const std::string& size : sizes) stored_bytes_ -= std::stoll(size);
  return database_.Query("DELETE FROM wanted WHERE digest = ?", {digest}).status();
}

}  // namespace zooparity
