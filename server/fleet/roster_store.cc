#include "server/fleet/roster_store.h"

#include <utility>

#include "core/base/refusal.h"
#include "core/base/staged_file.h"
#include "core/base/status_macros.h"
#include "core/base/text_file.h"
#include "server/fleet/jetstream.h"

namespace zooparity::fleet {
namespace {

constexpr const char* kNothing = "{}";

class FileStore final : public RosterStore {
 public:
  explicit FileStore(std::filesystem::path file) : file_(std::move(file)) {}

  std::string place() const override { return file_.native(); }

  absl::StatusOr<std::string> Load() const override {
    if (std::error_code error; !std::filesystem::exists(file_, error) && !error) return kNothing;
    return ReadText(file_);
  }

  absl::Status Save(const std::string& json) const override {
    ASSIGN_OR_RETURN(const std::unique_ptr<StagedFile> staged, StagedFile::Create(file_));
    RETURN_IF_ERROR(staged->file().Append(json));
    RETURN_IF_ERROR(staged->Seal());
    return staged->Publish();
  }

 private:
  const std::filesystem::path file_;
};

// A stream that keeps only its last message.
class JetStreamStore final : public RosterStore {
 public:
  explicit JetStreamStore(const Nats& nats) : nats_(nats) {}

  std::string place() const override { return absl::StrCat("NATS's stream ", kStream); }

  absl::StatusOr<std::string> Load() const override {
    RETURN_IF_ERROR(Create());
    std::string json = kNothing;
    const absl::Status loaded = WithJetStream(nats_, [&](jsCtx* context) {
      natsMsg* last = nullptr;
      const natsStatus status = js_GetLastMsg(&last, context, kStream, kSubject, nullptr, nullptr);
      if (status == NATS_OK) json.assign(natsMsg_GetData(last), natsMsg_GetDataLength(last));
      natsMsg_Destroy(last);
      return status == NATS_NOT_FOUND ? NATS_OK : status;
    });
    RETURN_IF_ERROR(At(place(), loaded));
    return json;
  }

  absl::Status Save(const std::string& json) const override {
    RETURN_IF_ERROR(Create());
    return At(place(), WithJetStream(nats_, [&](jsCtx* context) {
                return js_Publish(nullptr, context, kSubject, json.data(),
                                  static_cast<int>(json.size()), nullptr, nullptr);
              }));
  }

 private:
  static constexpr const char* kStream = "ZOOPARITY_HOSTS";
  static constexpr const char* kSubject = "zooparity.hosts";

  absl::Status Create() const {
    jsStreamConfig stream;
    jsStreamConfig_Init(&stream);
    stream.MaxMsgs = 1;
    return At(place(), AddStream(nats_, kStream, kSubject, stream));
  }

  const Nats& nats_;
};

}  // namespace

std::unique_ptr<RosterStore> RosterStore::InFile(std::filesystem::path file) {
  return std::make_unique<FileStore>(std::move(file));
}

std::unique_ptr<RosterStore> RosterStore::InJetStream(const Nats& nats) {
  return std::make_unique<JetStreamStore>(nats);
}

}  // namespace zooparity::fleet
