#include "server/fleet/equipment.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace zooparity::fleet {
namespace {

// BackendInfo.reason begins with it.
constexpr const char* kLostBackend = "lost: ";

}  // namespace

bool HasBackend(const v1::Host& host, const std::string& name) {
  return std::ranges::any_of(host.backends(), [&](const v1::BackendInfo& backend) {
    return backend.available() && backend.name() == name;
  });
}

void Remember(const v1::Host& present, v1::Host& known) {
  known.set_name(present.name());
  for (const v1::BackendInfo& backend : present.backends()) {
    if (!backend.available() || HasBackend(known, backend.name())) continue;
    v1::BackendInfo& added = *known.add_backends();
    added.set_name(backend.name());
    added.set_available(true);
  }
  if (present.gpus_size() >= known.gpus_size()) *known.mutable_gpus() = present.gpus();
  v1::Host marked = present;
  MarkLosses(known, marked);
  if (known.kind().empty() || LossesOf(marked).empty()) known.set_kind(present.kind());
}

void MarkLosses(const v1::Host& known, v1::Host& present) {
  while (present.gpus_size() < known.gpus_size()) present.add_gpus(kLostGpu);
  for (const v1::BackendInfo& had : known.backends()) {
    if (HasBackend(present, had.name())) continue;
    auto& backends = *present.mutable_backends();
    const auto listed = std::ranges::find(backends, had.name(), &v1::BackendInfo::name);
    if (listed != backends.end()) {
      listed->set_reason(kLostBackend + listed->reason());
      continue;
    }
    v1::BackendInfo& missing = *backends.Add();
    missing.set_name(had.name());
    missing.set_reason(absl::StrCat(kLostBackend, "it is no longer installed"));
  }
}

std::vector<std::string> LossesOf(const v1::Host& host) {
  std::vector<std::string> losses;
  for (const v1::BackendInfo& backend : host.backends()) {
    if (backend.reason().starts_with(kLostBackend)) losses.push_back(backend.name());
  }
  for (int gpu = 0; gpu < host.gpus_size(); ++gpu) {
    if (host.gpus(gpu) == kLostGpu) losses.push_back(absl::StrCat("GPU ", gpu));
  }
  return losses;
}

}  // namespace zooparity::fleet
