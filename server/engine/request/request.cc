#include "server/engine/request/request.h"

#include <algorithm>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/fields.h"

namespace zooparity {
namespace {

constexpr int kMostSides = 8;
constexpr double kRateOfAdam = 0.001;
// For --until-fail: enough to rule out one failure in 3,300.
constexpr int kPatientRepeats = 10'000;

absl::Status CheckRange(const char* what, int value, int least, int most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return Refusal(what, " must be from ", least, " to ", most, ", not ", value);
}

absl::Status CheckNames(const v1::Comparison& request) {
  if (request.labels().contains("")) return absl::InvalidArgumentError("a label needs a name");
  if (std::set(request.hosts().begin(), request.hosts().end()).size() <
      static_cast<size_t>(request.hosts_size()))
    return Refusal("a --host is named twice");
  if (request.suite().empty() != request.case_name().empty())
    return absl::InvalidArgumentError("a run names both its suite and its case, or neither");
  if (std::ranges::count(request.unchecked(), "") > 0)
    return Refusal("an --unchecked is empty; give an operator, a module's path or a pattern");
  for (const v1::KnownFault& known : request.known_faults()) {
    if (known.name().empty() || known.reason().empty())
      return absl::InvalidArgumentError("a known fault needs a name and a reason");
    if (known.has_largest_error() && !(known.largest_error() > 0))
      return Refusal("a known fault's largest_error must be above 0, not ", known.largest_error());
  }
  return absl::OkStatus();
}

absl::Status CheckBudgetsApply(const v1::Comparison& request) {
  for (const auto& [name, budget] : request.budgets()) {
    if (request.mode() == v1::MODE_INFERENCE && name != kLogitsBudget &&
        name != Name(v1::PHASE_FORWARD))
      return Refusal("the budget '", name, "' could never be overspent in inference");
  }
  return absl::OkStatus();
}

absl::Status CheckReplay(const v1::Comparison& request) {
  const bool describes_a_model =
      std::ranges::any_of(FieldsWith(&v1::Setting::needs_model),
                          [&](const RequestField& field) { return field.IsSet(request); });
  if (describes_a_model || request.steps() != 1 || request.seeds() != 1 || request.explain() ||
      !request.record().empty()) {
    return absl::InvalidArgumentError(
        "a reproducer is one operation with its own inputs: it takes no model, data, steps, seeds, "
        "explanation or trace");
  }
  if (!request.recording().empty() && !request.operation().empty())
    return Refusal("a request has a reproducer or an operation, and not both");
  return CheckRange("the number of sides", request.backends_size(),
                    request.recording().empty() ? 1 : 0, kMostSides);
}

}  // namespace

absl::Status CheckBudgets(const v1::Comparison& request) {
  std::vector<std::string> names = {kLogitsBudget};
  for (int phase = v1::PHASE_FORWARD; phase <= v1::Phase_MAX; ++phase)
    names.push_back(Name(static_cast<v1::Phase>(phase)));
  for (const auto& [name, budget] : request.budgets()) {
    if (std::ranges::count(names, name) == 0)
      return Refusal("there is no budget '", name, "'; they are ", absl::StrJoin(names, ", "));
    if (!(budget >= 0)) return Refusal("a budget is a relative L2 of 0 or more, not ", budget);
  }
  return absl::OkStatus();
}

std::optional<std::string> TracePath(const std::string& side) {
  if (!(side + ":").starts_with(kTracePrefix)) return std::nullopt;
  return side.substr(std::min(side.size(), std::string_view(kTracePrefix).size()));
}

std::vector<std::string> TracePaths(const v1::Comparison& request) {
  std::vector<std::string> paths;
  for (const std::string& side : request.backends()) {
    if (const std::optional<std::string> path = TracePath(side)) paths.push_back(*path);
  }
  return paths;
}

bool HasOnlyTraces(const v1::Comparison& request) {
  return !request.backends().empty() && std::ssize(TracePaths(request)) == request.backends_size();
}

bool IsOneOperation(const v1::Comparison& request) {
  return !request.recording().empty() || !request.operation().empty();
}

bool HasImageOptions(const v1::Comparison& request) {
  return !request.mean().empty() || !request.std().empty() || !request.resize().empty();
}

v1::Comparison WithDefaults(v1::Comparison request) {
  // 32 bits are short enough to type, and survive a JSON reader that has only doubles.
  if (!request.has_seed()) request.set_seed(std::random_device()());
  if (!request.has_repeat() && request.until_fail() && request.seeds() <= 1)
    request.set_repeat(kPatientRepeats);
  const bool has_model = !IsOneOperation(request) && !HasOnlyTraces(request);
  if (has_model && request.model().empty() && request.preset() == kMxnetPreset)
    request.set_model("resnet18_v1");

  // Two requests for the same work must be equal.
  if (request.optimizer() == "sgd") request.clear_optimizer();
  if (!request.optimizer().empty() && !request.has_lr()) request.set_lr(kRateOfAdam);

  const bool has_sides = !request.backends().empty();
  for (const RequestField& field : RequestFields()) {
    const auto& value = field.setting().default_value();
    if (value.empty() || field.IsSet(request) || (field.setting().needs_model() && !has_model))
      continue;
    // A test parses each declared default.
    field.Parse({value.begin(), value.end()}, request).IgnoreError();
  }
  // A reproducer names the side that it was recorded on.
  if (!has_model && !has_sides) request.clear_backends();
  return request;
}

absl::Status CheckRanges(const v1::Comparison& request) {
  const bool has_only_traces = HasOnlyTraces(request);
  for (const RequestField& field : RequestFields()) {
    // Another recorder's work is not bound by the limits of our own sides.
    if (!has_only_traces || !field.setting().defines_work()) RETURN_IF_ERROR(field.Check(request));
  }
  RETURN_IF_ERROR(CheckNames(request));
  RETURN_IF_ERROR(CheckBudgets(request));
  RETURN_IF_ERROR(CheckBudgetsApply(request));
  const auto most_runs = static_cast<int>(FindFlag("repeat")->setting().max());
  RETURN_IF_ERROR(CheckRange("--repeat", request.repeat(), 1, most_runs / request.seeds()));
  if (IsOneOperation(request)) return CheckReplay(request);
  if (!request.implementation().empty() || request.list_offers())
    return Refusal("implementations can be chosen or listed only for a single operation");
  if (has_only_traces)
    return CheckRange("the number of sides", request.backends_size(), 1, kMostSides);
  if (!request.optimizer().empty() && request.momentum() > 0)
    return Refusal("--momentum is for SGD, and not for ", request.optimizer());
  if (request.has_cut()) return Refusal("only a reproducer can be cut");
  if (request.model().empty() && TracePaths(request).empty())
    return Refusal("--model is required: a file, or one of `zooparity models`");
  // A side that is recorded can be compared with its baseline later.
  if (request.backends_size() < (request.record().empty() ? 2 : 1) ||
      request.backends_size() > kMostSides) {
    return Refusal("a comparison has 2 to ", kMostSides, " sides, not ", request.backends_size(),
                   ": give --backend once for each");
  }
  return absl::OkStatus();
}

}  // namespace zooparity
