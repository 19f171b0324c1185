#include "server/workflows/sweep/sides.h"

#include <algorithm>
#include <utility>

#include "core/base/key_values.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {

absl::StatusOr<std::vector<SideSpec>> SidesToSweep(const std::string& text,
                                                   const v1::ListBackendsResponse& installed) {
  ASSIGN_OR_RETURN(const KeyValues given, ParseKeyValues(text));
  const auto backend = std::ranges::find(installed.backends(), given.name, &v1::BackendInfo::name);
  if (backend == installed.backends().end())
    return Refusal("unknown backend '", given.name, "'; see `zooparity backends`");

  std::vector<KeyValues> combinations = {given};
  for (const v1::BackendOption& option : backend->options()) {
    if (given.values.contains(option.key())) continue;
    const std::vector<KeyValues> so_far = combinations;
    for (const std::string& value : option.swept()) {
      if (value == option.default_value()) continue;
      for (KeyValues combination : so_far) {
        combination.values[option.key()] = value;
        combinations.push_back(std::move(combination));
      }
    }
  }

  std::vector<SideSpec> sides;
  for (const KeyValues& combination : combinations) {
    SideSpec& side = sides.emplace_back();
    side.backend = given.name;
    side.text = ToText(combination);
    ASSIGN_OR_RETURN(side.options, ResolveOptions(combination, backend->options()));
  }
  return sides;
}

}  // namespace zooparity::cli
