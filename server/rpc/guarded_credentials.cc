#include "server/rpc/guarded_credentials.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <span>
#include <utility>

#include "absl/strings/match.h"

namespace zooparity {
namespace {

absl::string_view HeaderOf(std::span<const grpc_metadata> headers, absl::string_view name) {
  const auto view = [](const grpc_slice& slice) {
    return absl::string_view(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)),
                             GRPC_SLICE_LENGTH(slice));
  };
  for (const grpc_metadata& header : headers) {
    if (view(header.key) == name) return view(header.value);
  }
  return "";
}

// The handshake has refused a certificate that the authority did not sign.
bool HasCertificate(const grpc_auth_context* peer) {
  grpc_auth_property_iterator found =
      grpc_auth_context_find_properties_by_name(peer, GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return grpc_auth_property_iterator_next(&found) != nullptr;
}

void Guard(void* access, grpc_auth_context* peer, const grpc_metadata* first, size_t count,
           grpc_process_auth_metadata_done_cb done, void* call) {
  const std::span headers(first, count);
  const absl::Status admitted =
      absl::StartsWith(HeaderOf(headers, ":path"), "/grpc.health.v1.Health/")
          ? absl::OkStatus()
          : static_cast<const Access*>(access)->Admit(HeaderOf(headers, "authorization"),
                                                      HasCertificate(peer));
  done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(admitted.code()),
       std::string(admitted.message()).c_str());
}

grpc_server_credentials* CreateTransport(const Access& access) {
  if (!access.uses_tls()) return grpc_insecure_server_credentials_create();
  const Pems& pems = access.pems();
  grpc_ssl_pem_key_cert_pair own = {pems.key.c_str(), pems.certificate.c_str()};
  // Not required at the handshake, so that a health check needs none. Guard requires it.
  return grpc_ssl_server_credentials_create_ex(
      access.wants_certificate() ? pems.authority.c_str() : nullptr, &own, 1,
      access.wants_certificate() ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY
                                 : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
      nullptr);
}

// On gRPC's C API, since its C++ credentials take a processor only with TLS.
class Credentials final : public grpc::ServerCredentials {
 public:
  Credentials(const Access& access, std::function<void(int)> on_bound)
      : access_(access), on_bound_(std::move(on_bound)) {}

 private:
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {}

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* const transport = CreateTransport(access_);
    grpc_server_credentials_set_auth_metadata_processor(
        transport, {.process = Guard, .state = const_cast<Access*>(&access_)});
    const int port = grpc_server_add_http2_port(server, address.c_str(), transport);
    grpc_server_credentials_release(transport);
    if (port > 0) on_bound_(port);
    return port;
  }

  const Access& access_;
  const std::function<void(int)> on_bound_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(
    const Access& access, std::function<void(int port)> on_bound) {
  return std::make_shared<Credentials>(access, std::move(on_bound));
}

}  // namespace zooparity
