#include "server/workflows/sweep/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/key_values.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/engine/request/workload.h"

namespace zooparity {
namespace {

constexpr int kDefaultRepeats = 2;
constexpr double kDefaultSeconds = 60;
constexpr int kMostSeconds = 1'000'000'000;
// A drawn operation takes a fraction of a second, and a hunt may meet many that hang.
constexpr double kTimeoutOfDrawnLayers = 5;
// cuDNN compiles some engines when they are listed, for seconds each.
constexpr double kTimeoutWithCudnn = 30;

absl::StatusOr<SweepPlan> PlanWork(const v1::SweepRequest& asked,
                                   const std::vector<std::string>& backends, const Files& files) {
  v1::Comparison request = asked.comparison();
  if (asked.random() == !request.model().empty()) return Refusal("give either --model or --random");
  request.clear_backends();
  if (!request.has_repeat()) request.set_repeat(kDefaultRepeats);
  if (!request.has_timeout() && asked.random()) {
    const bool has_cudnn = std::ranges::any_of(
        backends, [](const std::string& side) { return side.starts_with("cudnn"); });
    request.set_timeout(has_cudnn ? kTimeoutWithCudnn : kTimeoutOfDrawnLayers);
  }
  SweepPlan plan{.request = WithDefaults(request)};
  if (asked.has_seconds()) plan.seconds = asked.seconds();
  if (asked.has_layers()) plan.layers = asked.layers();
  if (std::isnan(asked.seconds()) || asked.seconds() < 0 || asked.seconds() > kMostSeconds)
    return Refusal("--seconds must be from 0 to ", kMostSeconds);
  if (plan.layers && (!asked.random() || *plan.layers < 1))
    return Refusal("--layers needs --random, and must be at least 1");
  if (!asked.kinds().empty() && !asked.random()) return Refusal("--kind needs --random");
  if (asked.random()) {
    ASSIGN_OR_RETURN(plan.families, FamiliesOf({asked.kinds().begin(), asked.kinds().end()}));
    if (!plan.seconds && !plan.layers) plan.seconds = kDefaultSeconds;
    return plan;
  }
  RETURN_IF_ERROR(CheckRanges(plan.request));
  request.set_seed(plan.request.seed());
  ASSIGN_OR_RETURN(LoadedModel model, LoadModel(request, files));
  plan.request = model.request;
  plan.model = std::move(model.graph);
  return plan;
}

std::vector<std::string> LibrariesThatRun(const v1::ListBackendsResponse& installed) {
  std::vector<std::string> names;
  for (const v1::BackendInfo& backend : installed.backends()) {
    if (backend.available() && backend.name() != "reference") names.push_back(backend.name());
  }
  return names;
}

}  // namespace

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

absl::StatusOr<SweepPlan> PlanSweep(const v1::SweepRequest& asked,
                                    const v1::ListBackendsResponse& installed, const Files& files) {
  std::vector<std::string> backends(asked.comparison().backends().begin(),
                                    asked.comparison().backends().end());
  if (backends.empty()) backends = LibrariesThatRun(installed);
  ASSIGN_OR_RETURN(SweepPlan plan, PlanWork(asked, backends, files));
  for (const std::string& text : backends) {
    ASSIGN_OR_RETURN(plan.backends.emplace_back(), SidesToSweep(text, installed));
  }
  return plan;
}

}  // namespace zooparity
