#include "server/web/web_server.h"

#include <fcntl.h>
#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <libdeflate.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/descriptor.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr rlim_t kMostConnections = 2000;
constexpr int kIdleSeconds = 30;
constexpr unsigned kPagesAtOnce = 8;
constexpr int kCookieSeconds = 30 * 24 * 3600;

struct Response {
  unsigned status = MHD_HTTP_OK;
  std::map<std::string, std::string> headers;
  std::string body;
};

absl::StatusOr<Descriptor> Listen(const Address& address) {
  const Address::Resolved resolved = address.Resolve();
  for (const addrinfo* each = resolved.get(); each != nullptr; each = each->ai_next) {
    Descriptor listener(socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1, off = 0;
    setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (each->ai_family == AF_INET6)
      setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(listener.get(), each->ai_addr, each->ai_addrlen) == 0 &&
        listen(listener.get(), SOMAXCONN) == 0)
      return listener;
  }
  return Refusal("cannot serve metrics on ", address.ToString(),
                 ": the port is in use, or the address is not this machine's");
}

// Half of the process's descriptors are left for runs and for the API.
intptr_t ConnectionLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<intptr_t>(std::min(kMostConnections, files.rlim_cur / 2));
}

// Empty if the request has none.
std::string ValueOf(MHD_Connection* request, MHD_ValueKind kind, const std::string& name) {
  const char* const value = MHD_lookup_connection_value(request, kind, name.c_str());
  return value == nullptr ? "" : value;
}

// The handshake goes on whatever the certificate, for the health check.
bool IsCertified(MHD_Connection* request) {
  const MHD_ConnectionInfo* const info =
      MHD_get_connection_info(request, MHD_CONNECTION_INFO_GNUTLS_SESSION);
  std::string purpose = GNUTLS_KP_TLS_WWW_CLIENT;
  gnutls_typed_vdata_st demand{GNUTLS_DT_KEY_PURPOSE_OID,
                               reinterpret_cast<unsigned char*>(purpose.data()), 0};
  unsigned faults = 0;
  return info != nullptr &&
         gnutls_certificate_verify_peers(static_cast<gnutls_session_t>(info->tls_session), &demand,
                                         1, &faults) == GNUTLS_E_SUCCESS &&
         faults == 0;
}

// A browser has one set of cookies for all the ports of a host, so the name tells servers apart.
std::string CookieName(MHD_Connection* request) {
  std::string name = "zooparity-" + ValueOf(request, MHD_HEADER_KIND, "Host");
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  return name;
}

unsigned HttpStatusOf(const absl::Status& status) {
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

void Compress(Response& response) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> gzip(
      libdeflate_alloc_compressor(/*compression_level=*/3), libdeflate_free_compressor);
  if (gzip == nullptr) return;
  const std::string& text = response.body;
  std::string packed(libdeflate_gzip_compress_bound(gzip.get(), text.size()), '\0');
  packed.resize(
      libdeflate_gzip_compress(gzip.get(), text.data(), text.size(), packed.data(), packed.size()));
  packed.shrink_to_fit();
  response.body = std::move(packed);
  response.headers["Content-Encoding"] = "gzip";
}

MHD_Result Send(MHD_Connection* request, Response response) {
  auto body = std::make_unique<std::string>(std::move(response.body));
  MHD_Response* const sent = MHD_create_response_from_buffer_with_free_callback_cls(
      body->size(), body->data(), [](void* owned) { delete static_cast<std::string*>(owned); },
      body.get());
  if (sent == nullptr) return MHD_NO;
  std::ignore = body.release();
  for (const auto& [name, value] : response.headers)
    MHD_add_response_header(sent, name.c_str(), value.c_str());
  const MHD_Result queued = MHD_queue_response(request, response.status, sent);
  MHD_destroy_response(sent);
  return queued;
}

}  // namespace

struct WebServer::State {
  State(const Access& access, Descriptor bound)
      : access(access), listener(std::move(bound)), address(Address::OfSocket(listener.get())) {
    sem_init(&builders, 0, kPagesAtOnce);
  }
  ~State() {
    if (daemon != nullptr) MHD_stop_daemon(daemon);
    sem_destroy(&builders);
  }

  // libmicrohttpd calls this with the headers, with each part of a body, and at the request's end.
  static MHD_Result OnRequest(void* state, MHD_Connection* request, const char* path,
                              const char* method, const char* version, const char* body,
                              size_t* body_bytes, void** has_begun);
  Response Respond(MHD_Connection* request, const std::string& path, bool is_get);
  absl::Status Admit(MHD_Connection* request, const std::string& path, Response& response) const;
  absl::StatusOr<Page> Build(const std::string& path);

  const Access& access;
  const Descriptor listener;
  const Address address;
  Pages pages;
  // Bounds the memory and the cores that pages take. GCC 12's std::counting_semaphore can miss a
  // wake-up.
  sem_t builders{};
  MHD_Daemon* daemon = nullptr;
};

MHD_Result WebServer::State::OnRequest(void* state, MHD_Connection* request, const char* path,
                                       const char* method, const char* /*version*/,
                                       const char* /*body*/, size_t* body_bytes, void** has_begun) {
  const bool is_get = absl::string_view(method) == "GET" || absl::string_view(method) == "HEAD";
  // An answer before the request's end closes the connection, which suits only a refusal.
  if (is_get && std::exchange(*has_begun, state) == nullptr) return MHD_YES;
  if (std::exchange(*body_bytes, 0) > 0) return MHD_YES;
  try {
    return Send(request, static_cast<State*>(state)->Respond(request, path, is_get));
  } catch (const std::exception& error) {
    // It must not pass through the library's C.
    return Send(request, {MHD_HTTP_INTERNAL_SERVER_ERROR, {}, error.what()});
  }
}

Response WebServer::State::Respond(MHD_Connection* request, const std::string& path, bool is_get) {
  Response response;
  absl::Status admitted = Admit(request, path, response);
  if (!is_get) admitted.Update(absl::UnimplementedError("only GET is answered here"));
  absl::StatusOr<Page> page = admitted.ok() ? Build(path) : admitted;
  response.status = HttpStatusOf(page.status());
  if (absl::IsUnauthenticated(admitted) && access.wants_token())
    response.headers["WWW-Authenticate"] = R"(Basic realm="zooparity: the token is the password")";
  if (!page.ok())
    page = Page{"text/plain; charset=utf-8", Printable(page.status().message()) + "\n"};
  response.headers["Content-Type"] = page->content_type;
  response.headers["X-Content-Type-Options"] = "nosniff";
  // The address may carry a token, and a proxy's cache does not know who may see a page.
  response.headers["Referrer-Policy"] = "no-referrer";
  response.headers["Cache-Control"] = "private, no-cache";
  response.body = std::move(page->body);
  if (page->content_type != "application/octet-stream" &&
      absl::StrContains(ValueOf(request, MHD_HEADER_KIND, "Accept-Encoding"), "gzip"))
    Compress(response);
  return response;
}

absl::Status WebServer::State::Admit(MHD_Connection* request, const std::string& path,
                                     Response& response) const {
  if (path == kHealthPath) return absl::OkStatus();
  if (path == kMetricsPath && !access.drawn_token().empty() && address.IsLoopback())
    return absl::OkStatus();
  const bool certified = access.wants_certificate() && IsCertified(request);
  const std::string cookie = CookieName(request);
  const std::string linked = ValueOf(request, MHD_GET_ARGUMENT_KIND, "token");
  if (access.wants_token() && access.Admit("Bearer " + linked, certified).ok()) {
    // Lax, and not Strict, so that a link from Grafana on another host brings it along.
    response.headers["Set-Cookie"] =
        absl::StrCat(cookie, "=", Access::CookieFor(linked), "; Path=/; Max-Age=", kCookieSeconds,
                     "; HttpOnly; SameSite=Lax", access.uses_tls() ? "; Secure" : "");
    return absl::OkStatus();
  }
  return access.Admit(ValueOf(request, MHD_HEADER_KIND, "Authorization"), certified,
                      ValueOf(request, MHD_COOKIE_KIND, cookie));
}

absl::StatusOr<Page> WebServer::State::Build(const std::string& path) {
  // Probes and scrapes wait for no other page.
  if (path == kHealthPath || path == kMetricsPath) return pages(path);
  TEMP_FAILURE_RETRY(sem_wait(&builders));
  const absl::Cleanup leave = [this] { sem_post(&builders); };
  return pages(path);
}

absl::StatusOr<std::unique_ptr<WebServer>> WebServer::Bind(const Address& address,
                                                           const Access& access) {
  ASSIGN_OR_RETURN(Descriptor listener, Listen(address));
  return std::unique_ptr<WebServer>(
      new WebServer(std::make_unique<State>(access, std::move(listener))));
}

WebServer::WebServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

WebServer::~WebServer() = default;

const Address& WebServer::address() const { return state_->address; }

absl::Status WebServer::Serve(Pages pages) {
  state_->pages = std::move(pages);
  const Access& access = state_->access;
  // The library closes the descriptor that it is given.
  std::vector<MHD_OptionItem> options = {
      {MHD_OPTION_LISTEN_SOCKET, fcntl(state_->listener.get(), F_DUPFD_CLOEXEC, 0), nullptr},
      {MHD_OPTION_CONNECTION_LIMIT, ConnectionLimit(), nullptr},
      {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, nullptr}};
  const auto add = [&](MHD_OPTION option, const char* text) {
    options.push_back({option, 0, const_cast<char*>(text)});
  };
  unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
  if (access.uses_tls()) {
    flags |= MHD_USE_TLS;
    add(MHD_OPTION_HTTPS_MEM_CERT, access.pems().certificate.c_str());
    add(MHD_OPTION_HTTPS_MEM_KEY, access.pems().key.c_str());
    add(MHD_OPTION_HTTPS_PRIORITIES, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2");
  }
  if (access.wants_certificate()) add(MHD_OPTION_HTTPS_MEM_TRUST, access.pems().authority.c_str());
  options.push_back({MHD_OPTION_END, 0, nullptr});
  state_->daemon = MHD_start_daemon(flags, 0, nullptr, nullptr, State::OnRequest, state_.get(),
                                    MHD_OPTION_ARRAY, options.data(), MHD_OPTION_END);
  if (state_->daemon != nullptr) return absl::OkStatus();
  return Refusal("cannot serve metrics on ", address().ToString(),
                 access.uses_tls() ? ": GnuTLS will not use the certificate or its key"
                                   : ": the process can have no more threads or files");
}

}  // namespace zooparity
