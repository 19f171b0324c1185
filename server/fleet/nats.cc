#include "server/fleet/nats.h"

#include <nats/nats.h>

#include <condition_variable>
#include <csignal>
#include <iostream>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_file.h"
#include "server/fleet/nats_guard.h"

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

absl::Status CheckUrls(const std::string& list) {
  if (absl::StrContains(list, '@'))
    return Refusal(
        "anyone on this machine could read a secret in --queue; use --queue-credentials");
  const std::vector<std::string> urls = absl::StrSplit(list, ',');
  for (const std::string& url : urls) {
    if (!url.starts_with("nats://") && !url.starts_with("tls://"))
      return Refusal("--queue must be nats://HOST:PORT or tls://HOST:PORT, not '", url, "'");
  }
  return absl::OkStatus();
}

absl::Status Configure(const Nats::Options& given, natsOptions* options) {
  const std::vector<std::string> urls = absl::StrSplit(given.url, ',');
  std::vector<const char*> servers;
  for (const std::string& url : urls) {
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

absl::StatusOr<Nats::Connection> Dial(const Nats::Options& options, const std::string& name) {
  natsOptions* settings = nullptr;
  RETURN_IF_ERROR(NatsStatus(natsOptions_Create(&settings)));
  const std::unique_ptr<natsOptions, decltype(&natsOptions_Destroy)> owner(settings,
                                                                           natsOptions_Destroy);
  natsOptions_SetName(settings, name.c_str());
  // The library's own handler would print each error again at every attempt.
  natsOptions_SetErrorHandler(
      settings, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr);
  if (const absl::Status configured = Configure(options, settings); !configured.ok())
    return Refusal(configured.message());

  natsConnection* connection = nullptr;
  const natsStatus status = natsConnection_Connect(&connection, settings);
  if (status == NATS_OK) return Nats::Connection(connection, natsConnection_Destroy);
  const absl::Status failure = At("NATS at " + options.url, NatsStatus(status));
  const bool is_away =
      status == NATS_NO_SERVER || status == NATS_TIMEOUT || status == NATS_SYS_ERROR;
  return is_away
             ? failure
             : Refusal(failure.message(), "; see --queue-credentials and the --queue-tls flags");
}

// NATS drops a subscription that it denies, and leaves the connection open.
absl::Status CheckUsable(const Nats::Connection& connection, const std::string& url) {
  if (natsConnection_Status(connection.get()) != NATS_CONN_STATUS_CONNECTED)
    return absl::UnavailableError("the connection to NATS at " + url + " is lost");
  const char* detail = nullptr;
  if (natsConnection_GetLastError(connection.get(), &detail) != NATS_NOT_PERMITTED)
    return absl::OkStatus();
  return absl::UnavailableError("NATS at " + url + " denies a subject; its log says which");
}

uint64_t ReconnectionsOf(const Nats::Connection& connection) {
  natsStatistics* statistics = nullptr;
  uint64_t count = 0;
  if (natsStatistics_Create(&statistics) == NATS_OK &&
      natsConnection_GetStats(connection.get(), statistics) == NATS_OK)
    natsStatistics_GetCounts(statistics, nullptr, nullptr, nullptr, nullptr, &count);
  natsStatistics_Destroy(statistics);
  return count;
}

struct Subscription {
  Nats::Connection connection;
  std::shared_ptr<natsSubscription> handle;
};

absl::StatusOr<Subscription> Subscribe(const Nats::Connection& connection,
                                       const std::string& subject) {
  natsSubscription* handle = nullptr;
  RETURN_IF_ERROR(
      NatsStatus(natsConnection_SubscribeSync(&handle, connection.get(), subject.c_str())));
  return Subscription{connection, {handle, natsSubscription_Destroy}};
}

void AnswerNext(const Subscription& subscription,
                const std::function<std::string(const std::string&)>& handle) {
  constexpr int64_t kPollMilliseconds = 100;
  natsMsg* message = nullptr;
  if (const natsStatus status =
          natsSubscription_NextMsg(&message, subscription.handle.get(), kPollMilliseconds);
      status != NATS_OK) {
    if (status != NATS_TIMEOUT) nats_Sleep(kPollMilliseconds);
    return;
  }
  const std::string answer =
      handle({natsMsg_GetData(message), static_cast<size_t>(natsMsg_GetDataLength(message))});
  if (const char* const asker = natsMsg_GetReply(message)) {
    natsConnection_Publish(subscription.connection.get(), asker, answer.data(),
                           static_cast<int>(answer.size()));
  }
  natsMsg_Destroy(message);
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
  RETURN_IF_ERROR(CheckUrls(options.url));
  RETURN_IF_ERROR(CheckGuarded(options));
  ASSIGN_OR_RETURN(Connection connection, Dial(options, name));
  return std::unique_ptr<Nats>(new Nats(options, name, std::move(connection)));
}

Nats::Nats(Options options, std::string name, Connection connection)
    : options_(std::move(options)),
      name_(std::move(name)),
      connection_(std::move(connection)),
      keeper_(std::bind_front(&Nats::Keep, this)) {}

// The library reconnects too, also to servers that it has learnt of from a cluster. But it closes
// the connection for good after two refusals, or after any error that it does not know.
void Nats::Keep(const std::stop_token& stop) {
  constexpr std::chrono::seconds kInterval(1);
  std::set<std::string> reported;
  const auto note = [&](const absl::Status& trouble) {
    if (trouble.ok() && !reported.empty()) {
      std::cerr << absl::StrCat("zooparity: NATS at ", options_.url, " is back\n");
      reported.clear();
    } else if (!trouble.ok() && reported.emplace(trouble.message()).second) {
      std::cerr << absl::StrCat("zooparity: ", Printable(trouble.message()), "; trying again\n");
    }
    const std::lock_guard lock(mutex_);
    trouble_ = trouble;
  };
  for (std::condition_variable_any sleeper; !stop.stop_requested();) {
    // A new connection counts as sound only once it has lasted for an interval.
    const absl::Status usable = CheckUsable(connection(), options_.url);
    note(usable);
    if (!usable.ok()) {
      if (const absl::Status replaced = Replace(); !replaced.ok()) note(replaced);
    }
    std::unique_lock lock(mutex_);
    sleeper.wait_for(lock, stop, kInterval, [] { return false; });
  }
}

absl::Status Nats::Replace() {
  ASSIGN_OR_RETURN(Connection other, Dial(options_, name_));
  const std::lock_guard lock(mutex_);
  if (CheckUsable(connection_, options_.url).ok()) return absl::OkStatus();
  earlier_reconnections_ += ReconnectionsOf(connection_) + 1;
  connection_.swap(other);
  return absl::OkStatus();
}

Nats::Connection Nats::connection() const {
  const std::lock_guard lock(mutex_);
  return connection_;
}

bool Nats::is_connected() const {
  return natsConnection_Status(connection().get()) == NATS_CONN_STATUS_CONNECTED;
}

absl::Status Nats::health() const {
  if (const std::lock_guard lock(mutex_); !trouble_.ok())
    return absl::UnavailableError(trouble_.message());
  return CheckUsable(connection(), options_.url);
}

uint64_t Nats::reconnections() const {
  std::unique_lock lock(mutex_);
  const auto [earlier, present] = std::pair(earlier_reconnections_, connection_);
  lock.unlock();
  return earlier + ReconnectionsOf(present);
}

void Nats::Publish(const std::string& subject, const Message& message) const {
  const std::string bytes = message.SerializeAsString();
  if (is_connected())
    natsConnection_Publish(connection().get(), subject.c_str(), bytes.data(),
                           static_cast<int>(bytes.size()));
}

absl::Status Nats::Ask(const std::string& subject, const Message& request, Message& reply,
                       std::chrono::milliseconds patience) const {
  if (!is_connected()) return absl::UnavailableError("NATS is away");
  const std::string bytes = request.SerializeAsString();
  natsMsg* answer = nullptr;
  RETURN_IF_ERROR(
      NatsStatus(natsConnection_Request(&answer, connection().get(), subject.c_str(), bytes.data(),
                                        static_cast<int>(bytes.size()), patience.count())));
  const bool parsed = reply.ParseFromArray(natsMsg_GetData(answer), natsMsg_GetDataLength(answer));
  natsMsg_Destroy(answer);
  return parsed ? absl::OkStatus() : absl::DataLossError("the answer is malformed");
}

absl::StatusOr<std::jthread> Nats::ServeBytes(
    const std::string& subject, std::function<std::string(const std::string&)> handle) const {
  ASSIGN_OR_RETURN(Subscription first, Subscribe(connection(), subject));
  return std::jthread([this, subject, subscription = std::move(first),
                       handle = std::move(handle)](const std::stop_token& stop) mutable {
    while (!stop.stop_requested()) {
      if (const Connection present = connection(); present != subscription.connection)
        subscription = Subscribe(present, subject).value_or(subscription);
      AnswerNext(subscription, handle);
    }
  });
}

}  // namespace zooparity::fleet
