#include "server/fleet/jetstream.h"

#include "absl/cleanup/cleanup.h"
#include "core/base/status_macros.h"

namespace zooparity::fleet {

absl::Status WithJetStream(const Nats& nats, const std::function<natsStatus(jsCtx*)>& call) {
  if (!nats.is_connected()) return absl::UnavailableError("NATS is away");
  const Nats::Connection connection = nats.connection();
  jsOptions options;
  jsOptions_Init(&options);
  options.Wait = kJetStreamPatienceMilliseconds;
  jsCtx* context = nullptr;
  RETURN_IF_ERROR(NatsStatus(natsConnection_JetStream(&context, connection.get(), &options)));
  const absl::Cleanup destroy = [context] { jsCtx_Destroy(context); };
  return NatsStatus(call(context));
}

absl::Status AddStream(const Nats& nats, const char* name, const char* subject,
                       jsStreamConfig stream) {
  stream.Name = name;
  stream.Subjects = &subject;
  stream.SubjectsLen = 1;
  stream.Storage = js_FileStorage;
  return WithJetStream(nats, [&](jsCtx* context) {
    // An operator may have given it more replicas.
    jsErrCode code{};
    const natsStatus status = js_AddStream(nullptr, context, &stream, nullptr, &code);
    return code == JSStreamNameExistErr ? NATS_OK : status;
  });
}

}  // namespace zooparity::fleet
