#include "server/web/http/web_server.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/descriptor.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr rlim_t kMostConnections = 2000;
constexpr int kIdleSeconds = 30;
constexpr unsigned kPagesAtOnce = 8;

// One request, from its headers to its answer.
struct Exchange {
  Request request;
  // It has the headers that admission adds.
  Response response;
  // The first error, which is the answer.
  absl::Status status;
  // Null unless a body is wanted.
  std::unique_ptr<Receiver> receiver;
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

absl::Status ReadQuery(MHD_Connection* connection, UrlFields& query) {
  const auto add = [](void* fields, MHD_ValueKind, const char* name, const char* value) {
    static_cast<UrlFields*>(fields)->pairs.emplace_back(name, value == nullptr ? "" : value);
    return MHD_YES;
  };
  MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add, &query);
  for (const auto& [name, value] : query.pairs) {
    if (!IsUtf8(value)) return Refusal(Quoted(name), " is not given in UTF-8");
  }
  return absl::OkStatus();
}

// Limits hold only if the length is known before the body is read.
absl::StatusOr<int64_t> LengthOf(MHD_Connection* connection) {
  const std::string stated = HeaderOf(connection, "Content-Length");
  int64_t length = 0;
  if (HeaderOf(connection, "Transfer-Encoding").empty() &&
      (stated.empty() || (absl::SimpleAtoi(stated, &length) && length >= 0)))
    return length;
  return Refusal("a POST must state its Content-Length");
}

// `headers` are added to those of the answer, and overrule them.
MHD_Result Send(MHD_Connection* connection, absl::StatusOr<Response> answer,
                std::map<std::string, std::string> headers) {
  Response response = answer.ok() ? *std::move(answer)
                                  : Response{"text/plain; charset=utf-8",
                                             Printable(answer.status().message()) + "\n",
                                             HttpStatusOf(answer.status())};
  if (response.content_type != "application/octet-stream" && !response.body.empty() &&
      absl::StrContains(HeaderOf(connection, "Accept-Encoding"), "gzip"))
    Compress(response);
  headers.merge(response.headers);
  headers.insert({
      {"Content-Type", response.content_type},
      {"X-Content-Type-Options", "nosniff"},
      // The address may carry a token. With "no-referrer", a browser would hide our own Origin too.
      {"Referrer-Policy", "same-origin"},
      // A proxy's cache does not know who may see a page.
      {"Cache-Control", "private, no-cache"},
      // These two hold also where a browser sends no Sec-Fetch-Site.
      {"Cross-Origin-Resource-Policy", "same-origin"},
      {"X-Frame-Options", "DENY"},
  });
  auto body = std::make_unique<std::string>(std::move(response.body));
  MHD_Response* const sent = MHD_create_response_from_buffer_with_free_callback_cls(
      body->size(), body->data(), [](void* owned) { delete static_cast<std::string*>(owned); },
      body.get());
  if (sent == nullptr) return MHD_NO;
  std::ignore = body.release();
  for (const auto& [name, value] : headers)
    MHD_add_response_header(sent, name.c_str(), value.c_str());
  const MHD_Result queued = MHD_queue_response(connection, response.status, sent);
  MHD_destroy_response(sent);
  return queued;
}

void OnEnd(void* /*state*/, MHD_Connection* /*connection*/, void** exchange,
           MHD_RequestTerminationCode /*reason*/) {
  delete static_cast<Exchange*>(std::exchange(*exchange, nullptr));
}

}  // namespace

struct WebServer::State {
  explicit State(Descriptor bound)
      : listener(std::move(bound)), address(Address::OfSocket(listener.get())) {
    sem_init(&builders, 0, kPagesAtOnce);
  }
  ~State() {
    if (daemon != nullptr) MHD_stop_daemon(daemon);
    sem_destroy(&builders);
  }

  // libmicrohttpd calls this with the headers, with each part of a body, and at the request's end.
  static MHD_Result OnRequest(void* state, MHD_Connection* connection, const char* path,
                              const char* method, const char* version, const char* body,
                              size_t* body_bytes, void** kept);
  absl::Status Begin(MHD_Connection* connection, absl::string_view method, Exchange& exchange);
  absl::StatusOr<Response> Answer(Exchange& exchange);

  const Descriptor listener;
  const Address address;
  std::unique_ptr<Site> site;
  std::optional<Admission> admission;
  // Bounds the memory and the cores that pages take. GCC 12's std::counting_semaphore can miss a
  // wake-up.
  sem_t builders{};
  MHD_Daemon* daemon = nullptr;
};

MHD_Result WebServer::State::OnRequest(void* state, MHD_Connection* connection, const char* path,
                                       const char* method, const char* /*version*/,
                                       const char* body, size_t* body_bytes, void** kept) {
  State& self = *static_cast<State*>(state);
  try {
    const bool is_first = *kept == nullptr;
    if (is_first) *kept = new Exchange{.request = {.path = path}};
    Exchange& exchange = *static_cast<Exchange*>(*kept);
    if (is_first) {
      exchange.status = self.Begin(connection, method, exchange);
      // An answer before the request's end closes the connection, which suits only a refused body.
      if (exchange.status.ok() || LengthOf(connection).value_or(1) == 0) return MHD_YES;
    } else if (const size_t bytes = std::exchange(*body_bytes, 0); bytes > 0) {
      if (exchange.status.ok() && exchange.receiver != nullptr)
        exchange.status = exchange.receiver->Append({body, bytes});
      return MHD_YES;
    }
    return Send(connection, self.Answer(exchange), exchange.response.headers);
  } catch (const std::exception& error) {
    // It must not pass through the library's C.
    return Send(connection, absl::InternalError(error.what()), {});
  }
}

absl::Status WebServer::State::Begin(MHD_Connection* connection, absl::string_view method,
                                     Exchange& exchange) {
  Request& request = exchange.request;
  request.accepts_html = absl::StrContains(HeaderOf(connection, "Accept"), "text/html");
  request.is_poll = !HeaderOf(connection, "Zooparity-Poll").empty();
  RETURN_IF_ERROR(ReadQuery(connection, request.query));
  const bool is_get = method == "GET" || method == "HEAD";
  RETURN_IF_ERROR(admission->Admit(connection, !is_get, request, exchange.response));
  if (is_get) return absl::OkStatus();
  if (method != "POST") return absl::UnimplementedError("only GET and POST are answered here");
  ASSIGN_OR_RETURN(const int64_t length, LengthOf(connection));
  ASSIGN_OR_RETURN(exchange.receiver, site->Post(request, length));
  return absl::OkStatus();
}

absl::StatusOr<Response> WebServer::State::Answer(Exchange& exchange) {
  RETURN_IF_ERROR(exchange.status);
  const Request& request = exchange.request;
  // Submissions, probes and scrapes wait for no page.
  if (exchange.receiver != nullptr) return exchange.receiver->Finish();
  if (request.path == kHealthPath || request.path == kMetricsPath) return site->Get(request);
  TEMP_FAILURE_RETRY(sem_wait(&builders));
  const absl::Cleanup leave = [this] { sem_post(&builders); };
  return site->Get(request);
}

absl::StatusOr<std::unique_ptr<WebServer>> WebServer::Bind(const Address& address) {
  ASSIGN_OR_RETURN(Descriptor listener, Listen(address));
  return std::unique_ptr<WebServer>(new WebServer(std::make_unique<State>(std::move(listener))));
}

WebServer::WebServer(std::unique_ptr<State> state) : state_(std::move(state)) {}

WebServer::~WebServer() = default;

const Address& WebServer::address() const { return state_->address; }

absl::Status WebServer::Serve(std::unique_ptr<Site> site, const Admission& admission) {
  state_->site = std::move(site);
  const Access& access = state_->admission.emplace(admission).access;
  // The library closes the descriptor that it is given.
  std::vector<MHD_OptionItem> options = {
      {MHD_OPTION_LISTEN_SOCKET, fcntl(state_->listener.get(), F_DUPFD_CLOEXEC, 0), nullptr},
      {MHD_OPTION_CONNECTION_LIMIT, ConnectionLimit(), nullptr},
      {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, nullptr},
      {MHD_OPTION_NOTIFY_COMPLETED, reinterpret_cast<intptr_t>(&OnEnd), nullptr}};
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
