#include "server/engine/workers/catalog.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/key_values.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/workers/child_process.h"

namespace zooparity {
namespace {

constexpr std::string_view kWorkerPrefix = "zooparity-worker-";

// The spelling that the worker expects, if `value` is allowed.
std::optional<std::string> Canonical(const v1::BackendOption& option, const std::string& value) {
  const auto offers = [&](const std::string& choice) {
    return std::ranges::count(option.choices(), choice) > 0;
  };
  if (offers(value) || option.takes_path()) return value;
  if (bool on = false; offers("on") && absl::SimpleAtob(value, &on)) return on ? "on" : "off";
  if (int64_t number = 0; option.has_maximum() && absl::SimpleAtoi(value, &number) &&
                          number >= option.minimum() && number <= option.maximum()) {
    return absl::StrCat(number);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> ResolveOptions(
    const KeyValues& given, const google::protobuf::RepeatedPtrField<v1::BackendOption>& options) {
  std::map<std::string, std::string> values;
  std::vector<std::string> keys;
  for (const v1::BackendOption& option : options) {
    values[option.key()] = option.default_value();
    keys.push_back(option.key());
  }
  for (const auto& [key, value] : given.values) {
    const auto option = std::ranges::find(options, key, &v1::BackendOption::key);
    if (option == options.end()) {
      return absl::InvalidArgumentError(absl::StrCat(
          given.name, " has no key '", key, "'; its keys are ", absl::StrJoin(keys, ", ")));
    }
    const std::optional<std::string> canonical = Canonical(*option, value);
    if (!canonical) {
      return absl::InvalidArgumentError(absl::StrCat(given.name, "'s ", key, " cannot be '", value,
                                                     "'; it takes ", AllowedValues(*option)));
    }
    values[key] = *canonical;
  }
  return values;
}

std::filesystem::path Catalog::DefaultFolder() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
         "libexec/zooparity";
}

std::vector<std::string> Catalog::Backends() const {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    const std::string file = entry.path().filename();
    if (file.starts_with(kWorkerPrefix)) names.push_back(file.substr(kWorkerPrefix.size()));
  }
  std::ranges::sort(names);
  return names;
}

std::filesystem::path Catalog::WorkerProgram(const std::string& backend,
                                             const std::optional<Library>& library) const {
  const std::string name = std::string(kWorkerPrefix) + backend;
  std::error_code ignored;
  if (library && std::filesystem::exists(folder_ / library->Soname() / name, ignored))
    return folder_ / library->Soname() / name;
  return folder_ / name;
}

absl::StatusOr<wire::Description> Catalog::Describe(const std::string& backend) {
  const std::lock_guard lock(mutex_);
  if (!descriptions_.contains(backend)) {
    ASSIGN_OR_RETURN(const std::unique_ptr<ChildProcess> worker,
                     ChildProcess::Spawn(WorkerProgram(backend)));
    wire::WorkerRequest request;
    request.mutable_describe();
    const absl::StatusOr<wire::Reply> reply = worker->Call(request, {});
    if (!reply.ok()) return absl::UnavailableError(reply.status().message());
    descriptions_[backend] = reply->description();
  }
  return descriptions_[backend];
}

absl::StatusOr<SideSpec> Catalog::ParseSide(const std::string& text) {
  ASSIGN_OR_RETURN(const KeyValues given, ParseKeyValues(text));
  const std::vector<std::string> known = Backends();
  if (known.empty()) {
    return absl::UnavailableError(absl::StrCat("no backend is installed in ", folder_.string()));
  }
  if (std::ranges::count(known, given.name) == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "unknown backend '", given.name, "'; the backends are ", absl::StrJoin(known, ", ")));
  }
  SideSpec side{.text = text, .backend = given.name};
  const absl::StatusOr<wire::Description> description = Describe(given.name);
  side.broken = description.status();
  if (description.ok()) {
    side.type = description->type();
    side.uses_gpu = description->uses_gpu();
    ASSIGN_OR_RETURN(side.options, ResolveOptions(given, description->options()));
    if (given.values.contains(kLibraryKey) && given.values.at(kLibraryKey) != "default") {
      ASSIGN_OR_RETURN(side.library, Library::Find(given.values.at(kLibraryKey),
                                                   description->soname(), library_roots_));
      side.identifies_library = true;
    }
  }
  return side;
}

}  // namespace zooparity
