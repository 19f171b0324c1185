#include "server/fleet/agent_link.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/escaping.h"
#include "core/base/status_macros.h"
#include "server/fleet/protocol.h"

namespace zooparity::fleet {
namespace {

constexpr std::chrono::seconds kPatience(10);
constexpr std::chrono::milliseconds kPause(200);

absl::Status Persist(const Nats& nats, const char* subject, const Piece& piece,
                     Nats::Message& reply, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (nats.Ask(subject, piece, reply, kPatience).ok()) return absl::OkStatus();
    std::this_thread::sleep_for(kPause);
  }
  return absl::CancelledError("cancelled");
}

absl::Status FetchChunk(const Nats& nats, const std::string& digest, ChunkStore& cache,
                        const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const bool is_there, cache.Has(digest));
  if (is_there) return absl::OkStatus();
  Piece wanted, given;
  wanted.set_name(digest);
  std::string bytes;
  do {
    wanted.set_offset(std::ssize(bytes));
    RETURN_IF_ERROR(Persist(nats, kFetchSubject, wanted, given, stop));
    if (!given.error().empty()) return absl::NotFoundError(given.error());
    bytes += given.data();
  } while (std::ssize(bytes) < given.total());
  ASSIGN_OR_RETURN(const std::string stored, cache.Put(bytes));
  return stored == digest ? absl::OkStatus()
                          : absl::DataLossError("a file was damaged on its way to the agent");
}

}  // namespace

absl::Status FetchUploads(const Nats& nats, const v1::Comparison& request, ChunkStore& cache,
                          const std::stop_token& stop) {
  for (const auto& [path, hex] : request.uploads()) {
    const std::string digest = absl::HexStringToBytes(hex);
    RETURN_IF_ERROR(FetchChunk(nats, digest, cache, stop));
    ASSIGN_OR_RETURN(const std::string bytes, cache.Get(digest));
    // Planning refuses one that is malformed.
    v1::Upload upload;
    upload.ParseFromString(bytes);
    for (const v1::Upload::Piece& piece : upload.pieces())
      RETURN_IF_ERROR(FetchChunk(nats, piece.digest(), cache, stop));
  }
  return absl::OkStatus();
}

absl::Status Deliver(const Nats& nats, const std::string& sender, const std::string& task,
                     const Outcome& outcome, const std::stop_token& stop) {
  const std::string bytes = outcome.SerializeAsString();
  Piece piece;
  piece.set_name(task);
  piece.set_sender(sender);
  piece.set_total(std::ssize(bytes));
  for (Receipt receipt; !receipt.done();) {
    piece.set_offset(std::clamp<int64_t>(receipt.offset(), 0, piece.total()));
    piece.set_data(bytes.substr(piece.offset(), kPieceBytes));
    RETURN_IF_ERROR(Persist(nats, kDeliverSubject, piece, receipt, stop));
    if (!receipt.done() && receipt.offset() == 0) std::this_thread::sleep_for(kPause);
  }
  return absl::OkStatus();
}

}  // namespace zooparity::fleet
