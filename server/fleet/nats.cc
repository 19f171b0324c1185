#include "server/fleet/nats.h"

#include <nats/nats.h>

#include <csignal>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "models/files/refusal.h"
#include "models/files/text_file.h"
#include "proto/status_macros.h"

namespace zooparity::fleet {
namespace {

absl::Status UseCredentials(const std::string& path, natsOptions* options) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  if (absl::StrContains(text, "BEGIN NATS USER JWT"))
    return NatsStatus(natsOptions_SetUserCredentialsFromFiles(options, path.c_str(), nullptr));
  const std::string secret(absl::StripAsciiWhitespace(text));
  if (secret.empty() || absl::StrContains(secret, '\n'))
    return Refusal(path,
                   ": it must be one line with USER:PASSWORD or a token, or NATS's .creds file");
  if (!absl::StrContains(secret, ':'))
    return NatsStatus(natsOptions_SetToken(options, secret.c_str()));
  const std::pair<std::string, std::string> user = absl::StrSplit(secret, absl::MaxSplits(':', 1));
  return NatsStatus(natsOptions_SetUserInfo(options, user.first.c_str(), user.second.c_str()));
}

absl::Status UseTls(const Nats::Options& given, natsOptions* options) {
  if (given.tls_cert.empty() != given.tls_key.empty())
    return Refusal("--queue-tls-cert and --queue-tls-key go together");
  if (given.tls_ca.empty() && given.tls_cert.empty()) return absl::OkStatus();
  natsOptions_SetSecure(options, true);
  if (!given.tls_ca.empty())
    RETURN_IF_ERROR(
        NatsStatus(natsOptions_LoadCATrustedCertificates(options, given.tls_ca.c_str())));
  if (given.tls_cert.empty()) return absl::OkStatus();
  return NatsStatus(
      natsOptions_LoadCertificatesChain(options, given.tls_cert.c_str(), given.tls_key.c_str()));
}

absl::Status Configure(const Nats::Options& given, natsOptions* options) {
  const std::vector<std::string> urls = absl::StrSplit(given.url, ',');
  std::vector<const char*> servers;
  for (const std::string& url : urls) {
    if (absl::StrContains(url, '@'))
      return Refusal(
          "anyone on this machine could read a secret in --queue; use --queue-credentials");
    if (!url.starts_with("nats://") && !url.starts_with("tls://"))
      return Refusal("--queue must be nats://HOST:PORT or tls://HOST:PORT, not '", url, "'");
    if (url.starts_with("tls://")) natsOptions_SetSecure(options, true);
    servers.push_back(url.c_str());
  }
  natsOptions_SetServers(options, servers.data(), static_cast<int>(servers.size()));
  natsOptions_SetMaxReconnect(options, -1);
  natsOptions_SetReconnectWait(options, 250);
  natsOptions_SetPingInterval(options, 5000);
  natsOptions_SetSendAsap(options, true);
  natsOptions_SetFailRequestsOnDisconnect(options, true);
  if (!given.credentials.empty()) RETURN_IF_ERROR(UseCredentials(given.credentials, options));
  return UseTls(given, options);
}

}  // namespace

absl::Status NatsStatus(int status) {
  if (status == NATS_OK) return absl::OkStatus();
  natsStatus last = NATS_OK;
  const char* const detail = nats_GetLastError(&last);
  if (last != status || detail == nullptr)
    return absl::UnavailableError(natsStatus_GetText(static_cast<natsStatus>(status)));
  // It begins with a place in the library's source.
  const absl::string_view text = detail;
  const size_t place = text.find("): ");
  return absl::UnavailableError(place == absl::string_view::npos ? text : text.substr(place + 3));
}

absl::StatusOr<std::unique_ptr<Nats>> Nats::Connect(const Options& options,
                                                    const std::string& name) {
  // TLS writes to the socket in a way that cannot ask for an error instead.
  std::signal(SIGPIPE, SIG_IGN);
  natsOptions* settings = nullptr;
  RETURN_IF_ERROR(NatsStatus(natsOptions_Create(&settings)));
  const std::unique_ptr<natsOptions, decltype(&natsOptions_Destroy)> owner(settings,
                                                                           natsOptions_Destroy);
  natsOptions_SetName(settings, name.c_str());
  if (const absl::Status configured = Configure(options, settings); !configured.ok())
    return Refusal(configured.message());

  natsConnection* connection = nullptr;
  const natsStatus status = natsConnection_Connect(&connection, settings);
  if (status == NATS_OK) return std::unique_ptr<Nats>(new Nats(connection));
  const absl::Status failure = At("NATS at " + options.url, NatsStatus(status));
  const bool is_away =
      status == NATS_NO_SERVER || status == NATS_TIMEOUT || status == NATS_SYS_ERROR;
  return is_away
             ? failure
             : Refusal(failure.message(), "; see --queue-credentials and the --queue-tls flags");
}

Nats::~Nats() { natsConnection_Destroy(connection_); }

bool Nats::is_connected() const {
  return natsConnection_Status(connection_) == NATS_CONN_STATUS_CONNECTED;
}

uint64_t Nats::reconnections() const {
  natsStatistics* statistics = nullptr;
  uint64_t count = 0;
  if (natsStatistics_Create(&statistics) == NATS_OK &&
      natsConnection_GetStats(connection_, statistics) == NATS_OK)
    natsStatistics_GetCounts(statistics, nullptr, nullptr, nullptr, nullptr, &count);
  natsStatistics_Destroy(statistics);
  return count;
}

void Nats::Publish(const std::string& subject, const Message& message) const {
  const std::string bytes = message.SerializeAsString();
  if (is_connected())
    natsConnection_Publish(connection_, subject.c_str(), bytes.data(),
                           static_cast<int>(bytes.size()));
}

absl::Status Nats::Ask(const std::string& subject, const Message& request, Message& reply,
                       std::chrono::milliseconds patience) const {
  if (!is_connected()) return absl::UnavailableError("NATS is away");
  const std::string bytes = request.SerializeAsString();
  natsMsg* answer = nullptr;
  RETURN_IF_ERROR(
      NatsStatus(natsConnection_Request(&answer, connection_, subject.c_str(), bytes.data(),
                                        static_cast<int>(bytes.size()), patience.count())));
  const bool parsed = reply.ParseFromArray(natsMsg_GetData(answer), natsMsg_GetDataLength(answer));
  natsMsg_Destroy(answer);
  return parsed ? absl::OkStatus() : absl::DataLossError("the answer is malformed");
}

absl::StatusOr<std::jthread> Nats::ServeBytes(
    const std::string& subject, std::function<std::string(const std::string&)> handle) const {
  constexpr int64_t kPollMilliseconds = 100;
  natsSubscription* subscription = nullptr;
  RETURN_IF_ERROR(
      NatsStatus(natsConnection_SubscribeSync(&subscription, connection_, subject.c_str())));
  return std::jthread([this, subscription,
                       handle = std::move(handle)](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      natsMsg* message = nullptr;
      if (const natsStatus status =
              natsSubscription_NextMsg(&message, subscription, kPollMilliseconds);
          status != NATS_OK) {
        if (status != NATS_TIMEOUT) nats_Sleep(kPollMilliseconds);
        continue;
      }
      const std::string answer =
          handle({natsMsg_GetData(message), static_cast<size_t>(natsMsg_GetDataLength(message))});
      if (const char* const asker = natsMsg_GetReply(message))
        natsConnection_Publish(connection_, asker, answer.data(), static_cast<int>(answer.size()));
      natsMsg_Destroy(message);
    }
    natsSubscription_Destroy(subscription);
  });
}

}  // namespace zooparity::fleet
