#include "server/rpc/web_server.h"

#include <httplib.h>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "models/files/refusal.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

absl::StatusOr<std::unique_ptr<httplib::Server>> CreateServer(const Access& access) {
  if (!access.uses_tls()) return std::make_unique<httplib::Server>();
  absl::Status configured = absl::InternalError("OpenSSL did not start");
  auto server = std::make_unique<httplib::SSLServer>([&](SSL_CTX& context) {
    SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION);
    // Each connection shows its certificate anew.
    SSL_CTX_set_session_cache_mode(&context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(&context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_num_tickets(&context, 0);
    // The handshake goes on whatever the certificate, for the health check. IsCertified decides.
    if (access.wants_certificate())
      SSL_CTX_set_verify(&context, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
    configured = access.pems().Configure(context);
    return configured.ok();
  });
  RETURN_IF_ERROR(configured);
  return server;
}

bool IsCertified(const httplib::Request& request) {
  return request.ssl != nullptr && SSL_get0_peer_certificate(request.ssl) != nullptr &&
         SSL_get_verify_result(request.ssl) == X509_V_OK;
}

int HttpStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 200;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kUnimplemented:
      return 405;
    case absl::StatusCode::kFailedPrecondition:
      return 409;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

absl::StatusOr<Page> PageFor(const httplib::Request& request, const Access& access,
                             const WebServer::Pages& pages) {
  if (request.path != WebServer::kHealthPath)
    RETURN_IF_ERROR(access.Admit(request.get_header_value("Authorization"), IsCertified(request)));
  if (request.method != "GET" && request.method != "HEAD")
    return absl::UnimplementedError("only GET is answered here");
  return pages(request.path);
}

// httplib would rather use Brotli, at a setting that takes minutes for a large page.
void AllowOnlyGzip(httplib::Request& request) {
  const bool takes_gzip = absl::StrContains(request.get_header_value("Accept-Encoding"), "gzip");
  request.headers.erase("Accept-Encoding");
  if (takes_gzip) request.headers.emplace("Accept-Encoding", "gzip");
  request.ranges.clear();
}

}  // namespace

absl::StatusOr<std::unique_ptr<WebServer>> WebServer::Bind(const Address& address,
                                                           const Access& access) {
  ASSIGN_OR_RETURN(std::unique_ptr<httplib::Server> server, CreateServer(access));
  // Not httplib's SO_REUSEPORT, with which a second server would share the port without a word.
  server->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  // An idle connection would hold one of its few threads.
  server->set_keep_alive_max_count(1);
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  const int port = address.port == 0                          ? server->bind_to_any_port(host)
                   : server->bind_to_port(host, address.port) ? address.port
                                                              : -1;
  if (port < 0) {
    return Refusal("cannot serve metrics on ", address.ToString(),
                   ": the port is in use, or the address is not this machine's");
  }
  return std::unique_ptr<WebServer>(new WebServer(std::move(server), port, access));
}

WebServer::WebServer(std::unique_ptr<httplib::Server> server, int port, const Access& access)
    : server_(std::move(server)), port_(port), access_(access) {}

WebServer::~WebServer() { server_->stop(); }

void WebServer::Serve(Pages pages) {
  server_->set_pre_routing_handler([this, pages = std::move(pages)](const httplib::Request& request,
                                                                    httplib::Response& response) {
    absl::StatusOr<Page> page = PageFor(request, access_, pages);
    response.status = HttpStatusOf(page.status());
    if (absl::IsUnauthenticated(page.status()) && access_.wants_token())
      response.set_header("WWW-Authenticate",
                          R"(Basic realm="zooparity: the token is the password")");
    if (!page.ok())
      page = Page{"text/plain; charset=utf-8", Printable(page.status().message()) + "\n"};
    response.set_header("Content-Type", page->content_type);
    response.set_header("X-Content-Type-Options", "nosniff");
    response.body = std::move(page->body);
    AllowOnlyGzip(const_cast<httplib::Request&>(request));
    return httplib::Server::HandlerResponse::Handled;
  });
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  // Until then it would not heed `stop`.
  while (!server_->is_running()) std::this_thread::yield();
}

}  // namespace zooparity
