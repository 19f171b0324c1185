#include "server/engine/sides/same_work.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "core/program/fusion.h"
#include "core/program/operations.h"
#include "server/engine/plan/traces.h"

namespace zooparity {
namespace {

// By layer: texts that are the same on two sides if the layer's work is.
using Outline = std::map<std::string, std::multiset<std::string>>;

// Which of these a side runs depends on its layouts and its number format.
bool OnlyConverts(const Operation& operation) {
  return operation.opcode() == CAST ||
         (operation.opcode() == FORMULA && operation.family() == "copy" &&
          operation.attributes().formula() == "x0");
}

// Each input is then a tensor that is given, or the result of an operation that is left. Views stay
// as they are, with such a tensor for their base.
Program WithoutConversions(Program program) {
  std::vector<TensorId> sources(program.tensors_size());
  std::iota(sources.begin(), sources.end(), 0);
  google::protobuf::RepeatedPtrField<Operation> all;
  all.Swap(program.mutable_operations());
  for (Operation& operation : all) {
    if (OnlyConverts(operation)) {
      sources[operation.outputs(0)] = sources[BaseOf(program, operation.inputs(0))];
      continue;
    }
    for (TensorId& id : *operation.mutable_inputs()) id = sources[id];
    operation.clear_forward();
    *program.add_operations() = std::move(operation);
  }
  for (Tensor& tensor : *program.mutable_tensors()) {
    if (tensor.has_base()) tensor.set_base(sources[tensor.base()]);
  }
  return program;
}

bool IsFused(const Program& program) {
  return std::ranges::any_of(program.operations(),
                             [](const Operation& each) { return !each.fused_layers().empty(); });
}

Outline OperationsOf(const Program& program, bool forward_only) {
  const auto name = [&](std::string* text, TensorId id) {
    const Tensor& base = program.tensors(BaseOf(program, id));
    absl::StrAppend(text, base.layer(), "/", Name(base.phase()), "/", base.name());
  };
  Outline outline;
  for (const Operation& operation : program.operations()) {
    if (forward_only && PhaseOf(program, operation) != v1::PHASE_FORWARD) continue;
    Attributes attributes = operation.attributes();
    attributes.clear_arithmetic();
    attributes.clear_witness();
    attributes.clear_reason();
    std::string text = absl::StrCat(
        Opcode_Name(operation.opcode()), InfoOf(operation).inputs.empty() ? operation.family() : "",
        "(", absl::StrJoin(operation.inputs(), ",", name), ")", attributes.SerializeAsString(),
        absl::StrJoin(program.tensors(operation.outputs(0)).shape(), "x"));
    // Kernels differ in the state that they return beside their result.
    name(&text, operation.outputs(0));
    outline[operation.layer()].insert(std::move(text));
  }
  return outline;
}

size_t HashOf(const Recording& recording, TensorId id) {
  const Values values = recording.View(id).Read();
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)});
}

// It leaves out what the step `before` computed, such as updated weights, since those may differ by
// rounding.
Outline GivenValuesOf(const Recording& recording, const std::optional<Recording>& before) {
  std::set<size_t> carried;
  for (TensorId id = 0; before && id < before->program().tensors_size(); ++id) {
    if (before->tensor(id).origin() == ORIGIN_COMPUTED) carried.insert(HashOf(*before, id));
  }
  Outline outline;
  for (TensorId id = 0; id < recording.program().tensors_size(); ++id) {
    const Tensor& tensor = recording.tensor(id);
    if (tensor.origin() != ORIGIN_BATCH && tensor.origin() != ORIGIN_STATE) continue;
    const size_t hash = HashOf(recording, id);
    const std::string text = absl::StrCat(tensor.name(), "=", carried.contains(hash) ? 0 : hash);
    // A recorder may enter a tensor once for each operation that reads it.
    if (!outline[tensor.layer()].contains(text)) outline[tensor.layer()].insert(text);
  }
  return outline;
}

Outline SignaturesOf(const TraceSummary& summary) {
  Outline outline;
  for (const auto& [layer, signature] : summary.signatures())
    outline[Printable(layer)].insert(signature);
  return outline;
}

std::set<std::string> Differences(const Outline& a, const Outline& b) {
  std::set<std::string> layers;
  for (const auto& [one, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const auto& [layer, texts] : *one) {
      if (!other->contains(layer) || other->at(layer) != texts) layers.insert(layer);
    }
  }
  return layers;
}

// Our own sides derive the rest of a step from its forward pass and the request's settings.
std::set<std::string> OtherForwardLayers(const Program& one, const Program& other) {
  const auto outline = [fuses = IsFused(one) || IsFused(other)](const Program& step) {
    Program plain = WithoutConversions(step);
    const bool has_views = std::ranges::any_of(plain.tensors(), &Tensor::has_base);
    if (fuses && !IsFused(plain) && !has_views) plain = Fused(std::move(plain));
    return OperationsOf(plain, /*forward_only=*/true);
  };
  return Differences(outline(one), outline(other));
}

std::set<std::string> OtherLayers(const Program& one, const Program& other) {
  return Differences(OperationsOf(WithoutConversions(one), /*forward_only=*/false),
                     OperationsOf(WithoutConversions(other), /*forward_only=*/false));
}

// Nothing if one of the sides does not complete its first step.
absl::StatusOr<std::optional<std::set<std::string>>> LayersWithOtherOperations(
    const RunningSide& one, const RunningSide& other, int steps) {
  const TraceSummary &ours = one.summary(), &theirs = other.summary();
  std::set<std::string> layers;
  for (int step = 0; step < steps; ++step) {
    ASSIGN_OR_RETURN(const std::optional<Program> a, one.ProgramOf(step));
    ASSIGN_OR_RETURN(const std::optional<Program> b, other.ProgramOf(step));
    if ((!a || !b) && step == 0) return std::nullopt;
    if (!a || !b) break;
    if (ours.has_work() && theirs.has_work()) return OtherForwardLayers(*a, *b);
    layers.merge(OtherLayers(*a, *b));
  }
  if (!ours.signatures().empty() && !theirs.signatures().empty())
    layers.merge(Differences(SignaturesOf(ours), SignaturesOf(theirs)));
  // Where no recorder says which traces met, a module that it ran alone is taken to be settled.
  if (!ours.comparison_id().empty() || !theirs.comparison_id().empty()) return layers;
  for (const TraceSummary* summary : {&ours, &theirs}) {
    for (const v1::Rerun& rerun : summary->side().reruns()) layers.erase(rerun.layer());
  }
  return layers;
}

// The first step in which the sides are not known to be given the same values, and the layers.
absl::StatusOr<std::pair<int, std::set<std::string>>> LayersWithOtherValues(
    const RunningSide& one, const RunningSide& other, int steps, const Inputs& inputs) {
  std::optional<Recording> our_last, their_last;
  for (int step = 0; step < steps; ++step) {
    ASSIGN_OR_RETURN(const std::optional<Program> a, one.ProgramOf(step));
    ASSIGN_OR_RETURN(const std::optional<Program> b, other.ProgramOf(step));
    if (!a || !b) break;
    ASSIGN_OR_RETURN(std::optional<Recording> ours, one.GivenIn(0, step, inputs));
    ASSIGN_OR_RETURN(std::optional<Recording> theirs, other.GivenIn(0, step, inputs));
    std::set<std::string> layers =
        Differences(ours ? GivenValuesOf(*ours, our_last) : Outline(),
                    theirs ? GivenValuesOf(*theirs, their_last) : Outline());
    if (!layers.empty()) return std::pair(step, std::move(layers));
    our_last = std::move(ours);
    their_last = std::move(theirs);
  }
  return std::pair(0, std::set<std::string>());
}

// The layers whose given values change from the side's first run to a later one.
absl::StatusOr<std::set<std::string>> LayersThatChangeInRepeats(const RunningSide& side, int steps,
                                                                const Inputs& inputs) {
  std::vector<Outline> first;
  for (int run = 0;; ++run) {
    std::optional<Recording> last;
    for (int step = 0; step < steps; ++step) {
      ASSIGN_OR_RETURN(std::optional<Recording> given, side.GivenIn(run, step, inputs));
      if (!given && step == 0) return std::set<std::string>();
      if (!given) break;
      Outline values = GivenValuesOf(*given, last);
      if (step == std::ssize(first)) first.push_back(values);
      if (std::set<std::string> layers = Differences(first[step], values); !layers.empty())
        return layers;
      last = std::move(given);
    }
  }
}

double LargestDifference(const Recording& one, TensorId a, const Recording& other, TensorId b) {
  const Values ours = one.View(a).Read(), theirs = other.View(b).Read();
  if (ours.size() != theirs.size()) return NAN;
  double largest = 0;
  for (size_t i = 0; i < ours.size(); ++i)
    largest = std::max(largest, std::abs(ours[i] - theirs[i]));
  return largest;
}

// Two views that pick the same elements cannot be further apart than their bases are. It needs no
// layouts, and so works between any two recorders.
void AddLayersWithOtherViews(const Recording& one, const Recording& other,
                             std::set<std::string>& layers) {
  std::map<TensorKey, const Operation*> theirs;
  for (const Operation& operation : other.program().operations())
    theirs[KeyOf(other.tensor(operation.outputs(0)))] = &operation;
  for (const Operation& operation : one.program().operations()) {
    const auto found = theirs.find(KeyOf(one.tensor(operation.outputs(0))));
    if (found == theirs.end() || found->second->inputs_size() != operation.inputs_size()) continue;
    for (int input = 0; input < operation.inputs_size(); ++input) {
      const TensorId a = operation.inputs(input), b = found->second->inputs(input),
                     our_base = BaseOf(one.program(), a), their_base = BaseOf(other.program(), b);
      if ((a != our_base || b != their_base) &&
          LargestDifference(one, a, other, b) > LargestDifference(one, our_base, other, their_base))
        layers.insert(operation.layer());
    }
  }
}

absl::StatusOr<std::set<std::string>> LayersWithOtherViews(const RunningSide& one,
                                                           const RunningSide& other, int steps,
                                                           const Inputs& inputs) {
  std::set<std::string> layers;
  for (int step = 0; step < steps; ++step) {
    ASSIGN_OR_RETURN(const std::optional<Recording> ours, one.GivenIn(0, step, inputs));
    ASSIGN_OR_RETURN(const std::optional<Recording> theirs, other.GivenIn(0, step, inputs));
    if (ours && theirs) AddLayersWithOtherViews(*ours, *theirs, layers);
  }
  return layers;
}

// Its recorder states neither a request nor signatures, so only its steps show what it did.
bool IsUndescribed(const RunningSide& side) {
  return !side.summary().has_work() && side.summary().signatures().empty();
}

bool RanTogether(const RunningSide& a, const RunningSide& b) {
  return !a.summary().comparison_id().empty() &&
         a.summary().comparison_id() == b.summary().comparison_id();
}

}  // namespace

Companions CompanionsOf(const Sides& sides, int side) {
  Companions companions;
  for (int other = 0; other < std::ssize(sides); ++other) {
    if (other != side && RanTogether(*sides[side], *sides[other]))
      companions.insert({sides[other]->summary().side_index(), other});
  }
  return companions;
}

absl::StatusOr<std::vector<v1::Rerun>> LayersWithOtherWork(const Job& job, const Sides& sides,
                                                           int side, const Inputs& inputs) {
  const Job::Side* const first = job.FirstTakingInputs();
  const int index = first == nullptr ? 0 : static_cast<int>(first - job.sides.data());
  const RunningSide &own = *sides[side], &reference = *sides[index];
  std::vector<v1::Rerun> reruns;
  const auto has_digest = [&](int each) {
    return job.sides[each].takes_inputs || !sides[each]->summary().inputs_digest().empty();
  };
  if (job.request.repeat() > 1 && IsUndescribed(own) && !has_digest(side)) {
    ASSIGN_OR_RETURN(const std::set<std::string> changing,
                     LayersThatChangeInRepeats(own, job.request.steps(), inputs));
    for (const std::string& layer : changing) {
      v1::Rerun& rerun = reruns.emplace_back();
      rerun.set_layer(layer);
      rerun.set_reason("a repeat gives it other inputs or weights than the first run did");
    }
  }
  // Whoever ran both sides gave them the same work, and ran each module alone in which they differ.
  if (side == index || RanTogether(own, reference)) return reruns;

  const auto add = [&](const std::set<std::string>& layers, const char* what,
                       const std::string& cause) {
    for (const std::string& layer : layers) {
      v1::Rerun& rerun = reruns.emplace_back();
      rerun.set_layer(layer);
      rerun.set_reason(absl::StrCat("it has other ", what, " than on side ", index, cause));
    }
  };
  ASSIGN_OR_RETURN(const std::optional<std::set<std::string>> layers,
                   LayersWithOtherOperations(own, reference, job.request.steps()));
  if (!layers) return reruns;
  add(*layers, "operations", ", as in a different model");
  if (!job.sides[index].takes_inputs && (IsUndescribed(own) || IsUndescribed(reference))) {
    ASSIGN_OR_RETURN(const std::set<std::string> views,
                     LayersWithOtherViews(own, reference, job.request.steps(), inputs));
    add(views, "views of its operands", "");
  }
  if (has_digest(side) && has_digest(index)) return reruns;
  ASSIGN_OR_RETURN(const auto given,
                   LayersWithOtherValues(own, reference, job.request.steps(), inputs));
  add(given.second, "inputs or weights",
      given.first == 0
          ? ""
          : absl::StrCat(" in step ", given.first, ", and the traces state no inputs_digest"));
  return reruns;
}

absl::Status CheckSameInputs(const Job& job, const Sides& sides, int side,
                             const std::string& server_digest) {
  // Of two sides that differ, the error goes to the one that brought its own inputs, or the later.
  if (job.sides[side].takes_inputs) return absl::OkStatus();
  const TraceSummary& own = sides[side]->summary();
  for (int index = 0; index < std::ssize(sides); ++index) {
    const bool takes_inputs = job.sides[index].takes_inputs;
    if (!takes_inputs && index >= side) continue;
    const TraceSummary& other = sides[index]->summary();
    const auto differs = [&](const std::string& what) {
      return absl::UnknownError(
          absl::StrCat("had ", what, " than side ", index, ", so the two cannot be compared"));
    };
    if (own.has_work() && other.has_work()) {
      if (const std::optional<std::string> flag = FirstOtherFlag(own, other))
        return differs("another " + *flag);
    }
    const std::string& digest = takes_inputs ? server_digest : other.inputs_digest();
    if (!digest.empty() && !own.inputs_digest().empty() && digest != own.inputs_digest())
      return differs("other inputs or weights");
  }
  return absl::OkStatus();
}

}  // namespace zooparity
