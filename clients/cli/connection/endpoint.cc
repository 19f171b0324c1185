#include "clients/cli/connection/endpoint.h"

#include <grpcpp/create_channel.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "core/base/address.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/access/access.h"

namespace zooparity::cli {

std::string Environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Endpoint::OpenChannel(
    const std::string& target) const {
  ASSIGN_OR_RETURN(const Address parsed, Address::Parse("--server", target));
  const auto path = [](const std::string& given, const char* variable) {
    return given.empty() ? Environment(variable) : given;
  };
  ASSIGN_OR_RETURN(const Pems pems, Pems::Read(path(tls_cert, "ZOOPARITY_TLS_CERT"),
                                               path(tls_key, "ZOOPARITY_TLS_KEY"),
                                               path(tls_ca, "ZOOPARITY_TLS_CA")));
  grpc::ChannelArguments arguments;
  // The certificate must be for the name that the user gave.
  if (target != address) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address);
  // A large suite's result is one message.
  arguments.SetMaxReceiveMessageSize(-1);
  // A new channel shares no connection with an earlier one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A proxy set for the internet cannot reach this machine's loopback.
  if (parsed.IsLoopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // By default it would try less and less often, up to two minutes apart.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // A machine that loses power closes no connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const bool secure = tls || !pems.authority.empty() || !pems.certificate.empty();
  return grpc::CreateCustomChannel(
      target,
      secure ? grpc::SslCredentials({pems.authority, pems.key, pems.certificate})
             : grpc::InsecureChannelCredentials(),
      arguments);
}

absl::StatusOr<std::string> Endpoint::Token() const {
  if (!token_file.empty()) {
    ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(token_file));
    return tokens.front();
  }
  std::string token(absl::StripAsciiWhitespace(Environment("ZOOPARITY_TOKEN")));
  RETURN_IF_ERROR(At("ZOOPARITY_TOKEN", CheckToken(token)));
  return token;
}

}  // namespace zooparity::cli
