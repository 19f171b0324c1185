#include "server/engine/request/request.h"

#include <algorithm>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

// Of an image with 16 bits.
constexpr double kLargestLevel = 65535;
constexpr int kMostSides = 8;
constexpr int kMostLabels = 32;
constexpr int kMostUnchecked = 1000;
constexpr int kMostRuns = 1'000'000;
constexpr int kMostSeeds = 100'000;
// For --until-fail: enough to rule out one failure in 3,300.
constexpr int kPatientRepeats = 10'000;

template <typename Number>
absl::Status CheckRange(const char* flag, Number value, Number least, Number most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " must be from ", least, " to ", most, ", not ", value));
}

absl::Status CheckNames(const v1::Comparison& request) {
  RETURN_IF_ERROR(CheckRange("the number of labels", request.labels_size(), 0, kMostLabels));
  if (request.labels().contains("")) return absl::InvalidArgumentError("a label needs a name");
  if (std::set(request.hosts().begin(), request.hosts().end()).size() <
      static_cast<size_t>(request.hosts_size()))
    return Refusal("a --host is named twice");
  if (request.suite().empty() != request.case_name().empty())
    return absl::InvalidArgumentError("a run names both its suite and its case, or neither");
  RETURN_IF_ERROR(
      CheckRange("the number of --unchecked", request.unchecked_size(), 0, kMostUnchecked));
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

absl::Status CheckBudgets(const v1::Comparison& request) {
  for (const auto& [name, budget] : request.budgets()) {
    RETURN_IF_ERROR(CheckBudget(name, budget));
    if (request.mode() == v1::MODE_INFERENCE && name != kLogitsBudget &&
        name != Name(v1::PHASE_FORWARD))
      return Refusal("the budget '", name, "' could never be overspent in inference");
  }
  return absl::OkStatus();
}

absl::Status CheckReplay(const v1::Comparison& request) {
  const bool describes_a_model =
      !request.model().empty() || !request.data().empty() || !request.preset().empty() ||
      request.has_batch() || request.has_image_size() || request.has_classes() ||
      request.mode() != v1::MODE_UNSPECIFIED || request.has_lr() || request.has_momentum() ||
      request.has_weight_decay() || request.has_dropout() || !request.weights().empty() ||
      HasImageOptions(request) || request.loss() != v1::LOSS_UNSPECIFIED;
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

absl::Status CheckBudget(const std::string& name, double relative_l2) {
  std::vector<std::string> names = {kLogitsBudget};
  for (int phase = v1::PHASE_FORWARD; phase <= v1::Phase_MAX; ++phase)
    names.push_back(Name(static_cast<v1::Phase>(phase)));
  if (std::ranges::count(names, name) == 0)
    return Refusal("there is no budget '", name, "'; they are ", absl::StrJoin(names, ", "));
  return relative_l2 >= 0 ? absl::OkStatus()
                          : Refusal("a budget is a relative L2 of 0 or more, not ", relative_l2);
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
  if (!request.has_steps()) request.set_steps(1);
  if (!request.has_seeds()) request.set_seeds(1);
  if (!request.has_repeat())
    request.set_repeat(request.until_fail() && request.seeds() == 1 ? kPatientRepeats : 1);
  if (!request.has_timeout()) request.set_timeout(300);
  if (IsOneOperation(request) || HasOnlyTraces(request)) return request;

  if (request.model().empty() && request.preset() == kMxnetPreset) request.set_model("resnet18_v1");
  if (request.backends().empty()) {
    request.add_backends("onednn");
    request.add_backends("cudnn");
  }
  if (!request.has_batch()) request.set_batch(10);
  if (!request.has_image_size()) request.set_image_size(224);
  if (!request.has_classes()) request.set_classes(1000);
  if (request.mode() == v1::MODE_UNSPECIFIED) request.set_mode(v1::MODE_TRAINING);
  if (!request.has_lr()) request.set_lr(0.1);
  if (!request.has_momentum()) request.set_momentum(0);
  if (!request.has_weight_decay()) request.set_weight_decay(0);
  if (!request.has_dropout()) request.set_dropout(0);
  return request;
}

absl::Status CheckRanges(const v1::Comparison& request) {
  RETURN_IF_ERROR(CheckNames(request));
  RETURN_IF_ERROR(CheckBudgets(request));
  if (const std::string& judge = request.judge();
      !judge.empty() && judge != "auto" && judge != kJudgeOnCpu && judge != kJudgeOnGpu)
    return Refusal("--judge must be auto, cpu or gpu, not ", Quoted(judge));
  if (request.has_deadline())
    RETURN_IF_ERROR(CheckRange("--deadline", request.deadline(), 0.1, 604800.0));
  RETURN_IF_ERROR(CheckRange("--timeout", request.timeout(), 0.1, 604800.0));
  RETURN_IF_ERROR(CheckRange("--seeds", request.seeds(), 1, kMostSeeds));
  RETURN_IF_ERROR(CheckRange("--repeat", request.repeat(), 1, kMostRuns / request.seeds()));
  if (IsOneOperation(request)) return CheckReplay(request);
  if (!request.implementation().empty() || request.list_offers())
    return Refusal("implementations can be chosen or listed only for a single operation");
  if (HasOnlyTraces(request))
    return CheckRange("the number of sides", request.backends_size(), 1, kMostSides);

  if (request.has_cut()) return absl::InvalidArgumentError("only a reproducer can be cut");
  if (!request.preset().empty() && request.preset() != kMxnetPreset) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown preset '", request.preset(), "'; there is ", kMxnetPreset));
  }
  if (request.model().empty() && TracePaths(request).empty()) {
    return absl::InvalidArgumentError("--model is required: a file, or one of `zooparity models`");
  }
  // One that is recorded meets its baseline later.
  if (request.backends_size() < (request.record().empty() ? 2 : 1) ||
      request.backends_size() > kMostSides) {
    return absl::InvalidArgumentError(absl::StrCat("a comparison has 2 to ", kMostSides,
                                                   " sides, not ", request.backends_size(),
                                                   ": give --backend once for each"));
  }
  if (!v1::Mode_IsValid(request.mode()))
    return absl::InvalidArgumentError("--mode must be training or inference");
  if (!v1::Loss_IsValid(request.loss()))
    return absl::InvalidArgumentError("--loss must be cross-entropy or seeded");
  for (const double mean : request.mean())
    RETURN_IF_ERROR(CheckRange("--mean", mean, 0.0, kLargestLevel));
  for (const double deviation : request.std())
    RETURN_IF_ERROR(CheckRange("--std", deviation, 1e-6, kLargestLevel));
  RETURN_IF_ERROR(CheckRange("--batch", request.batch(), 1, 65536));
  RETURN_IF_ERROR(CheckRange("--image-size", request.image_size(), 1, kLargestImageSize));
  RETURN_IF_ERROR(CheckRange("--classes", request.classes(), 1, 999999));
  RETURN_IF_ERROR(CheckRange("--steps", request.steps(), 1, 10000));
  RETURN_IF_ERROR(CheckRange("--lr", request.lr(), 0.0, 1e38));
  RETURN_IF_ERROR(CheckRange("--momentum", request.momentum(), 0.0, 1.0));
  RETURN_IF_ERROR(CheckRange("--weight-decay", request.weight_decay(), 0.0, 1.0));
  return CheckRange("--dropout", request.dropout(), 0.0, 0.99);
}

}  // namespace zooparity
