#include "server/engine/plan/same_work.h"

#include <algorithm>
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
    std::string text = absl::StrCat(
        Opcode_Name(operation.opcode()), operation.opcode() == OPAQUE ? operation.family() : "",
        "(", absl::StrJoin(operation.inputs(), ",", name), ")", attributes.SerializeAsString(),
        absl::StrJoin(program.tensors(operation.outputs(0)).shape(), "x"));
    // Kernels differ in the state that they return beside their result.
    name(&text, operation.outputs(0));
    outline[operation.layer()].insert(std::move(text));
  }
  return outline;
}

Outline GivenValuesOf(const Recording& recording) {
  Outline outline;
  for (TensorId id = 0; id < recording.program().tensors_size(); ++id) {
    const Tensor& tensor = recording.tensor(id);
    if (tensor.origin() == ORIGIN_COMPUTED || tensor.origin() == ORIGIN_VIEW) continue;
    const Values values = recording.View(id).Read();
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                                 values.size() * sizeof(double));
    const std::string text = absl::StrCat(tensor.name(), "=", std::hash<std::string_view>()(bytes));
    // A recorder may enter a tensor once for each operation that reads it.
    if (!outline[tensor.layer()].contains(text)) outline[tensor.layer()].insert(text);
  }
  return outline;
}

absl::StatusOr<Outline> GivenValuesOf(const Job::Side& side) {
  ASSIGN_OR_RETURN(const Recording recording,
                   Recording::Map(side.first_step->manifest, side.trace->file().descriptor(),
                                  Mapping::Access::kReadOnly));
  return GivenValuesOf(recording);
}

Outline SignaturesOf(const Trace& trace) {
  Outline outline;
  for (const auto& [layer, signature] : trace.summary().signatures())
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

bool IsOurOwn(const Job::Side& side) { return !side.trace || side.trace->summary().has_work(); }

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

absl::StatusOr<std::set<std::string>> OtherLayers(const Job::Side& one, const Job::Side& other) {
  const auto differences = [](const Program& a, const Program& b) {
    return Differences(OperationsOf(WithoutConversions(a), /*forward_only=*/false),
                       OperationsOf(WithoutConversions(b), /*forward_only=*/false));
  };
  std::set<std::string> layers = differences(one.program, other.program);
  for (int step = 1; step < std::min(one.trace->steps(0), other.trace->steps(0)); ++step) {
    ASSIGN_OR_RETURN(const Trace::Step a, one.trace->Load(0, step));
    ASSIGN_OR_RETURN(const Trace::Step b, other.trace->Load(0, step));
    if (!a.rest.has_death() && !b.rest.has_death())
      layers.merge(differences(a.manifest.program(), b.manifest.program()));
  }
  const TraceSummary &ours = one.trace->summary(), &theirs = other.trace->summary();
  if (!ours.signatures().empty() && !theirs.signatures().empty())
    layers.merge(Differences(SignaturesOf(*one.trace), SignaturesOf(*other.trace)));
  // Where no recorder says which traces met, a module that it ran alone is taken to be settled.
  if (!ours.comparison_id().empty() || !theirs.comparison_id().empty()) return layers;
  for (const TraceSummary* summary : {&ours, &theirs}) {
    for (const v1::Rerun& rerun : summary->side().reruns()) layers.erase(rerun.layer());
  }
  return layers;
}

bool HasAStep(const Job::Side& side) {
  return !side.trace || (side.first_step && !side.first_step->rest.has_death());
}

bool HasADigest(const Job::Side& side) {
  return !side.trace || !side.trace->summary().inputs_digest().empty();
}

}  // namespace

int ReferenceSide(const Job& job) {
  const Job::Side* const live = job.FirstLiveSide();
  return live == nullptr ? 0 : static_cast<int>(live - job.sides.data());
}

bool WereRecordedTogether(const Trace& a, const Trace& b) {
  return !a.summary().comparison_id().empty() &&
         a.summary().comparison_id() == b.summary().comparison_id();
}

absl::StatusOr<std::vector<v1::Rerun>> LayersWithOtherWork(const Job& job, int side,
                                                           const Recording& inputs) {
  const int index = ReferenceSide(job);
  const Job::Side &own = job.sides[side], &reference = job.sides[index];
  std::vector<v1::Rerun> reruns;
  // A recorder that had both sides at hand has run each module alone that differs.
  if (side == index || !HasAStep(own) || !HasAStep(reference) ||
      (reference.trace && WereRecordedTogether(*own.trace, *reference.trace)))
    return reruns;

  const auto add = [&](const std::set<std::string>& layers, const char* what, const char* cause) {
    for (const std::string& layer : layers) {
      v1::Rerun& rerun = reruns.emplace_back();
      rerun.set_layer(layer);
      rerun.set_reason(absl::StrCat("it has other ", what, " than on side ", index, cause));
    }
  };
  ASSIGN_OR_RETURN(const std::set<std::string> layers,
                   IsOurOwn(own) && IsOurOwn(reference)
                       ? OtherForwardLayers(own.program, reference.program)
                       : OtherLayers(own, reference));
  add(layers, "operations", ", as in a different model");
  if (HasADigest(own) && HasADigest(reference)) return reruns;
  ASSIGN_OR_RETURN(const Outline ours, GivenValuesOf(own));
  ASSIGN_OR_RETURN(const Outline theirs,
                   reference.trace ? GivenValuesOf(reference) : GivenValuesOf(inputs));
  add(Differences(ours, theirs), "inputs or weights", "");
  return reruns;
}

absl::Status CheckSameInputs(const Job& job, int side, const std::string& live_digest) {
  const TraceSummary& own = job.sides[side].trace->summary();
  for (int index = 0; index < std::ssize(job.sides); ++index) {
    const Trace* const trace = job.sides[index].trace.get();
    if (trace != nullptr && index >= side) continue;
    const auto differs = [&](const std::string& what) {
      return absl::UnknownError(
          absl::StrCat("had ", what, " than side ", index, ", so the two cannot be compared"));
    };
    if (trace != nullptr && own.has_work() && trace->summary().has_work()) {
      if (const std::optional<std::string> flag = FirstOtherFlag(own, trace->summary()))
        return differs("another " + *flag);
    }
    const std::string& digest = trace == nullptr ? live_digest : trace->summary().inputs_digest();
    if (!digest.empty() && !own.inputs_digest().empty() && digest != own.inputs_digest())
      return differs("other inputs or weights");
  }
  return absl::OkStatus();
}

}  // namespace zooparity
