#ifndef ZOOPARITY_SERVER_RUNS_UPLOAD_WRITER_H_
#define ZOOPARITY_SERVER_RUNS_UPLOAD_WRITER_H_

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "server/runs/chunk_store.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Stores a file that arrives in pieces of any size, in the chunks that a client would have sent.
class UploadWriter {
 public:
  // `chunks` must outlive it.
  explicit UploadWriter(ChunkStore& chunks) : chunks_(chunks) {}

  absl::Status Append(absl::string_view bytes);
  // Returns the file's entry for Comparison.uploads. An empty file is refused.
  absl::StatusOr<std::string> Finish();

 private:
  absl::Status Flush();

  ChunkStore& chunks_;
  v1::Upload upload_;
  std::string pending_;
};

using FileMap = google::protobuf::Map<std::string, std::string>;

// Refuses files that are together larger than the store, before any of them is stored.
absl::Status CheckFitsUploadLimit(int64_t bytes, const ChunkStore& chunks);

// Stores the files that a request carries, and enters each in `uploads`.
absl::Status StoreInlineFiles(const FileMap& files, ChunkStore& chunks, FileMap& uploads);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_UPLOAD_WRITER_H_
