#include "server/fleet/targets.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/key_values.h"
#include "server/engine/request/request.h"
#include "server/fleet/equipment.h"

namespace zooparity::fleet {
namespace {

std::vector<std::string> BackendsOf(const v1::Comparison& request) {
  std::vector<std::string> backends;
  for (const std::string& side : request.backends()) {
    if (!TracePath(side)) backends.push_back(ParseKeyValues(side).value_or(KeyValues()).name);
  }
  return backends;
}

bool IsForGpus(const std::string& backend, const KnownHosts& known) {
  return std::ranges::count(known.gpu_backends(), backend) > 0;
}

bool OughtToHave(const v1::Host& host, const std::string& backend, const KnownHosts& known) {
  // Of a host with no backend, nothing shows that it is meant for other work.
  return host.backends().empty() || (!host.gpus().empty() && IsForGpus(backend, known)) ||
         std::ranges::any_of(known.hosts(), [&](const v1::Host& other) {
           return other.kind() == host.kind() && HasBackend(other, backend);
         });
}

bool IsOfTheKind(const v1::Host& host, const v1::Comparison& request) {
  return request.host_kind().empty() || host.kind().empty() || host.kind() == request.host_kind();
}

// Empty if there is none.
std::string ReasonToLeaveOut(const v1::Host& host, const v1::Comparison& request,
                             const KnownHosts& known) {
  if (host.drained()) return "drained";
  for (const std::string& backend : BackendsOf(request)) {
    if (!OughtToHave(host, backend, known)) return "its kind has no " + backend;
  }
  return "";
}

}  // namespace

std::string Target::ToString() const { return gpu ? absl::StrCat(host, " GPU ", *gpu) : host; }

std::vector<std::string> HostsFor(const v1::Comparison& request, const KnownHosts& known) {
  std::vector<std::string> names;
  for (const v1::Host& host : known.hosts()) {
    if (IsOfTheKind(host, request) && ReasonToLeaveOut(host, request, known).empty())
      names.push_back(host.name());
  }
  return names;
}

std::vector<Target> TargetsOn(const std::string& host, const v1::Comparison& request,
                              const KnownHosts& known) {
  const auto listed = std::ranges::find(known.hosts(), host, &v1::Host::name);
  const bool uses_gpu = std::ranges::any_of(
      BackendsOf(request), [&](const std::string& backend) { return IsForGpus(backend, known); });
  if (!uses_gpu || listed == known.hosts().end() || listed->gpus().empty()) return {{host}};
  std::vector<Target> targets(listed->gpus_size());
  for (int gpu = 0; gpu < listed->gpus_size(); ++gpu) targets[gpu] = {host, gpu};
  return targets;
}

std::string NoteOnLeftOut(const v1::Comparison& request, const KnownHosts& known) {
  std::vector<std::string> left_out;
  for (const v1::Host& host : known.hosts()) {
    if (!host.up() || !IsOfTheKind(host, request) ||
        std::ranges::count(request.hosts(), host.name()) > 0)
      continue;
    if (const std::string reason = ReasonToLeaveOut(host, request, known); !reason.empty())
      left_out.push_back(absl::StrCat(host.name(), " (", reason, ")"));
  }
  return left_out.empty() ? "" : "It did not run on " + absl::StrJoin(left_out, ", ") + ".";
}

}  // namespace zooparity::fleet
