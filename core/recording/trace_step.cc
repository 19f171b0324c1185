#include "core/recording/trace_step.h"

#include <algorithm>
#include <set>
#include <vector>

#include "core/base/machine_memory.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/excerpt.h"
#include "core/program/sizes.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

// An audit holds about six fp64 copies of a tensor.
constexpr double kAuditBytesPerElement = 48;

bool IsTensor(const Program& program, TensorId id) {
  return id >= 0 && id < program.tensors_size();
}

absl::Status CheckShape(const Tensor& tensor, double memory) {
  const Shape shape = ShapeOf(tensor);
  if (shape.size() > kMostAxes ||
      std::ranges::any_of(shape, [](int64_t length) { return length < 1; }))
    return Refusal("it must have at most ", kMostAxes, " axes, and none of length 0");
  double elements = 1;
  for (const int64_t length : shape) elements *= static_cast<double>(length);
  if (elements * kAuditBytesPerElement > memory)
    return Refusal("at ", ShapeName(shape), " it is too large to audit in this machine's memory");
  return IsStored(tensor.type()) ? absl::OkStatus() : Refusal("it has no type");
}

absl::StatusOr<Plan::Buffer> BufferOf(const Tensor& tensor, const Placement& placement,
                                      const BufferLength& length_of) {
  Plan::Buffer buffer;
  Layout& layout = *buffer.mutable_layout();
  *layout.mutable_strides() = placement.strides();
  *layout.mutable_blocks() = placement.blocks();
  const std::optional<double> extent = ExtentOf(ShapeOf(tensor), layout);
  const int64_t room = length_of(placement.buffer()) / SizeOf(tensor.type());
  if (!extent || placement.offset() < 0 || *extent > static_cast<double>(room - placement.offset()))
    return Refusal("its elements do not lie in a buffer");
  layout.set_capacity(static_cast<int64_t>(*extent));
  buffer.set_offset(placement.buffer() + placement.offset() * SizeOf(tensor.type()));
  return buffer;
}

// Reports and metrics show names as they are. A view goes by that of its base.
absl::Status NameTensor(Program& program, TensorId id) {
  Tensor& tensor = *program.mutable_tensors(id);
  if (tensor.origin() != ORIGIN_VIEW) {
    const bool is_computed = tensor.origin() == ORIGIN_COMPUTED;
    tensor.clear_base();
    tensor.set_layer(Printable(tensor.layer()));
    tensor.set_name(Printable(tensor.name()));
    if (!is_computed) tensor.clear_phase();
    const bool has_phase =
        tensor.phase() != v1::PHASE_UNSPECIFIED && v1::Phase_IsValid(tensor.phase());
    return !is_computed || (has_phase && !tensor.layer().empty())
               ? absl::OkStatus()
               : Refusal("a result needs a layer and a phase");
  }
  if (!tensor.has_base() || tensor.base() < 0 || tensor.base() >= id)
    return Refusal("a view must follow its base");
  tensor.set_base(BaseOf(program, tensor.base()));
  const Tensor& base = program.tensors(tensor.base());
  tensor.set_layer(base.layer());
  tensor.set_phase(base.phase());
  tensor.set_name(base.name());
  return absl::OkStatus();
}

absl::Status PlaceTensors(const TraceStep& step, const BufferLength& length_of,
                          Manifest& manifest) {
  Program& program = *manifest.mutable_program();
  if (step.placements_size() != program.tensors_size())
    return Refusal("each tensor needs one placement");
  const double memory = ReadMemory().total;
  std::set<TensorKey> results;
  const auto place = [&](TensorId id) -> absl::Status {
    const Tensor& tensor = program.tensors(id);
    RETURN_IF_ERROR(NameTensor(program, id));
    if (tensor.origin() == ORIGIN_COMPUTED && !results.insert(KeyOf(tensor)).second)
      return Refusal("an earlier result has the same layer, phase and name");
    RETURN_IF_ERROR(CheckShape(tensor, memory));
    ASSIGN_OR_RETURN(*manifest.mutable_plan()->add_buffers(),
                     BufferOf(tensor, step.placements(id), length_of));
    return absl::OkStatus();
  };
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    if (const absl::Status placed = place(id); !placed.ok())
      return At(absl::StrCat("tensor ", id, " of ", Quoted(program.tensors(id).layer())), placed);
  }
  return absl::OkStatus();
}

// `written` says by tensor whether an earlier operation wrote it.
absl::Status CheckOperation(Manifest& manifest, int index, std::vector<bool>& written) {
  const Program& program = manifest.program();
  const Operation& operation = program.operations(index);
  const auto is_awaited = [&](TensorId id) {
    return program.tensors(id).origin() == ORIGIN_COMPUTED && !written[id];
  };
  for (const TensorId id : operation.inputs()) {
    if (!IsTensor(program, id) || is_awaited(BaseOf(program, id)))
      return Refusal("an input does not exist yet");
  }
  for (const TensorId id : operation.outputs()) {
    if (!IsTensor(program, id) || !is_awaited(id))
      return Refusal("an output is no result, or that of another operation");
    written[id] = true;
  }
  if (operation.outputs().empty()) return Refusal("it has no output");
  const bool has_formats = StateFormats(*manifest.mutable_plan()->mutable_implementations(index));
  if (operation.opcode() == OPAQUE) return absl::OkStatus();
  if (!has_formats) return Refusal("its implementation states no precision");
  const absl::Status fits = SizesOf(ExcerptOf(program, index).program).status();
  return fits.ok() ? fits : Refusal(fits.message());
}

absl::Status CheckOperations(Manifest& manifest) {
  Program& program = *manifest.mutable_program();
  if (manifest.plan().implementations_size() != program.operations_size())
    return Refusal("each operation needs one implementation");
  std::vector<bool> written(program.tensors_size());
  for (int index = 0; index < program.operations_size(); ++index) {
    Operation& operation = *program.mutable_operations(index);
    operation.clear_forward();
    operation.set_layer(Printable(operation.layer()));
    if (const absl::Status checked = CheckOperation(manifest, index, written); !checked.ok())
      return At(absl::StrCat("operation ", index, " (", Opcode_Name(operation.opcode()), " in ",
                             Quoted(operation.layer()), ")"),
                checked);
  }
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    // Or it would be neither audited nor listed as unchecked.
    if (program.tensors(id).origin() == ORIGIN_COMPUTED && !written[id])
      return Refusal("tensor ", id, " is the result of no operation");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFinding(v1::Finding& finding) {
  if (finding.kind() == v1::FINDING_KIND_UNSPECIFIED || !v1::FindingKind_IsValid(finding.kind()))
    return Refusal("a fault has no kind");
  // Only the request may accept a fault, and only the server has reproducers.
  finding.clear_known_as();
  finding.clear_in_baseline();
  finding.clear_reproducer();
  finding.clear_maps();
  finding.set_layer(Printable(finding.layer()));
  for (v1::Finding& consequence : *finding.mutable_consequences())
    RETURN_IF_ERROR(CheckFinding(consequence));
  return absl::OkStatus();
}

absl::StatusOr<Manifest> TakeManifest(TraceStep& step, const BufferLength& length_of) {
  Manifest manifest;
  Program& program = *manifest.mutable_program() = std::move(*step.mutable_program());
  program.set_format_version(kProgramFormatVersion);
  program.clear_carries();
  Plan& plan = *manifest.mutable_plan();
  plan.set_traced(true);
  plan.set_allows_infinities(true);
  *plan.mutable_implementations() = std::move(*step.mutable_implementations());
  *plan.mutable_corrupted() = step.corrupted();
  RETURN_IF_ERROR(PlaceTensors(step, length_of, manifest));
  RETURN_IF_ERROR(CheckOperations(manifest));

  std::vector<TensorId> named(plan.corrupted().begin(), plan.corrupted().end());
  if (program.has_loss()) named.push_back(program.loss());
  if (program.has_logits()) named.push_back(program.logits());
  for (const ModelOutput& output : program.outputs()) named.push_back(output.tensor());
  if (!std::ranges::all_of(named, std::bind_front(IsTensor, std::cref(program))))
    return Refusal("its loss, an output or a corrupted tensor does not exist");
  for (v1::Finding& fault : *step.mutable_faults()) RETURN_IF_ERROR(CheckFinding(fault));
  if (step.has_death()) RETURN_IF_ERROR(CheckFinding(*step.mutable_death()));
  if (!plan.corrupted().empty() && step.faults().empty())
    return Refusal("a corrupted tensor needs a fault");
  return manifest;
}

}  // namespace zooparity
