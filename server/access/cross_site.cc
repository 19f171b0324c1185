#include "server/access/cross_site.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

// HOST[:PORT].
std::string AuthorityOf(const std::string& url) {
  const size_t scheme = url.find("://");
  const std::string rest = scheme == std::string::npos ? "" : url.substr(scheme + 3);
  return absl::AsciiStrToLower(rest.substr(0, rest.find('/')));
}

std::string WithoutPort(const std::string& authority) {
  return authority.substr(0, authority.find(':'));
}

// Whether somebody else could own it in the public DNS.
bool IsPublicName(const std::string& name) {
  const bool is_address =
      name.starts_with("[") || name.find_first_not_of("0123456789.") == std::string::npos;
  return !is_address && absl::StrContains(name, '.') && !name.ends_with(".localhost");
}

}  // namespace

CrossSiteRules::CrossSiteRules(const std::vector<std::string>& urls) {
  for (const std::string& url : urls)
    origins_.push_back(url.substr(0, url.find("://")) + "://" + AuthorityOf(url));
}

bool CrossSiteRules::IsOwn(const Provenance& request) const {
  if (!request.site.empty()) return request.site == "same-origin" || request.site == "none";
  // Behind a proxy, Host may be the server's own address and not the one that the browser used.
  return request.origin.empty() || std::ranges::count(origins_, request.origin) > 0 ||
         (!request.host.empty() &&
          absl::EqualsIgnoreCase(AuthorityOf(request.origin), request.host));
}

absl::Status CrossSiteRules::CheckRead(const Provenance& request) const {
  if (IsOwn(request) || request.destination == "document") return absl::OkStatus();
  return absl::PermissionDeniedError(
      "another site may link to this page, but not embed or fetch it");
}

absl::Status CrossSiteRules::CheckChange(const Provenance& request) const {
  if (IsOwn(request)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "only the server's own pages may submit or cancel; behind a proxy, set --public-url");
}

absl::Status CrossSiteRules::CheckHost(const std::string& host) const {
  const std::string name = WithoutPort(absl::AsciiStrToLower(host));
  const auto has_name = [&](const std::string& origin) {
    return WithoutPort(AuthorityOf(origin)) == name;
  };
  if (!IsPublicName(name) || std::ranges::any_of(origins_, has_name)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "the server does not know ", name, " as its own name; start it with that in --public-url"));
}

}  // namespace zooparity
