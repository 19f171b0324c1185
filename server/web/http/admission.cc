#include "server/web/http/admission.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <microhttpd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr int kCookieSeconds = 30 * 24 * 3600;

std::string ValueOf(MHD_Connection* connection, MHD_ValueKind kind, const char* name) {
  const char* const value = MHD_lookup_connection_value(connection, kind, name);
  return value == nullptr ? "" : value;
}

// The handshake goes on whatever the certificate, for the health check.
bool IsCertified(MHD_Connection* connection) {
  const MHD_ConnectionInfo* const info =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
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
std::string CookieName(MHD_Connection* connection) {
  std::string name = "zooparity-" + HeaderOf(connection, "Host");
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  return name;
}

// A page can change the value of Accept-Language, but cannot take the header away.
bool IsBrowser(MHD_Connection* connection) {
  return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept-Language") != nullptr;
}

// The token that the request's link has, or that its ticket stands for.
std::string LinkedToken(const Admission& admission, MHD_Connection* connection,
                        const Request& request) {
  const std::string shown = request.query.Get("ticket");
  if (shown.empty() || !admission.ticket) return request.query.Get("token");
  const MHD_ConnectionInfo* const info =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
  return info != nullptr && admission.ticket->Admits(shown, info->connect_fd)
             ? admission.access.drawn_token()
             : "";
}

absl::Status CheckCredentials(const Admission& admission, MHD_Connection* connection,
                              bool is_change, Request& request, Response& response) {
  const Access& access = admission.access;
  const bool certified = access.wants_certificate() && IsCertified(connection);
  const std::string cookie = CookieName(connection);
  const std::string linked = LinkedToken(admission, connection, request);
  if (access.wants_token() && access.Admit("Bearer " + linked, certified).ok()) {
    // Lax, and not Strict, so that a link from Grafana on another host brings it along.
    response.headers["Set-Cookie"] =
        absl::StrCat(cookie, "=", Access::CookieFor(linked), "; Path=/; Max-Age=", kCookieSeconds,
                     "; HttpOnly; SameSite=Lax", access.uses_tls() ? "; Secure" : "");
    response.headers["Cache-Control"] = "no-store";
    request.key = Access::KeyFor(linked);
    return absl::OkStatus();
  }
  const std::string authorization = HeaderOf(connection, "Authorization");
  RETURN_IF_ERROR(
      access.Admit(authorization, certified, ValueOf(connection, MHD_COOKIE_KIND, cookie.c_str())));
  if (!is_change || access.Admit(authorization, certified).ok() ||
      access.IsKey(HeaderOf(connection, "Zooparity-Key")))
    return absl::OkStatus();
  return absl::UnauthenticatedError(
      "this browser may only read; to submit or cancel, open a page with ?token=TOKEN again, as in "
      "the link that `zooparity token --link` prints");
}

}  // namespace

std::string HeaderOf(MHD_Connection* connection, const char* name) {
  return ValueOf(connection, MHD_HEADER_KIND, name);
}

absl::Status Admission::Admit(MHD_Connection* connection, bool is_change, Request& request,
                              Response& response) const {
  if (request.path == kHealthPath) return absl::OkStatus();
  const Provenance provenance{.host = HeaderOf(connection, "Host"),
                              .origin = HeaderOf(connection, "Origin"),
                              .site = HeaderOf(connection, "Sec-Fetch-Site"),
                              .destination = HeaderOf(connection, "Sec-Fetch-Dest")};
  RETURN_IF_ERROR(is_change ? cross_site.CheckChange(provenance)
                            : cross_site.CheckRead(provenance));

  const bool is_open =
      (request.path == kMetricsPath && !access.drawn_token().empty() && is_on_loopback) ||
      (!access.wants_token() && !access.wants_certificate());
  // Over TLS, the server's certificate refuses a foreign name.
  if (is_open) {
    return IsBrowser(connection) && !access.uses_tls() ? cross_site.CheckHost(provenance.host)
                                                       : absl::OkStatus();
  }
  absl::Status status = CheckCredentials(*this, connection, is_change, request, response);
  // With a poll, the browser would ask for a password on a page that nobody has touched.
  if (!status.ok() && access.wants_token() && !request.is_poll)
    response.headers["WWW-Authenticate"] = R"(Basic realm="zooparity: the token is the password")";
  return status;
}

}  // namespace zooparity
