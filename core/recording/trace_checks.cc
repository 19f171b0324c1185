#include "core/recording/trace_checks.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "core/base/machine_memory.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/excerpt.h"
#include "core/program/formats.h"
#include "core/program/region.h"
#include "core/program/sizes.h"
#include "core/recording/faults.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

// An audit holds about six fp64 copies of a tensor.
constexpr double kAuditBytesPerElement = 48;
// A limit for tensors that are not audited here, which keeps their sizes from overflowing.
constexpr double kMostBytes = 0x1p50;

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
  const int64_t room = length_of(placement.buffer()).value_or(0) / SizeOf(tensor.type());
  if (!extent || placement.offset() < 0 || placement.offset() > room ||
      *extent > static_cast<double>(room - placement.offset()))
    return Refusal("its elements do not lie in a buffer");
  layout.set_capacity(static_cast<int64_t>(*extent));
  buffer.set_offset(placement.buffer() + placement.offset() * SizeOf(tensor.type()));
  return buffer;
}

// For a tensor that is left out. All its elements are the file's first bytes, and no audit reads
// it.
Plan::Buffer StandInFor(const Tensor& tensor) {
  Plan::Buffer buffer;
  buffer.mutable_layout()->mutable_strides()->Resize(tensor.shape_size(), 0);
  buffer.mutable_layout()->set_capacity(1);
  return buffer;
}

// Reports and metrics show names as they are. A view takes the name of its base.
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

absl::Status AtTensor(const Program& program, TensorId id, const absl::Status& status) {
  if (status.ok()) return status;
  return At(absl::StrCat("tensor ", id, " of ", Quoted(program.tensors(id).layer())), status);
}

absl::Status NameTensors(Program& program) {
  std::set<TensorKey> results;
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    RETURN_IF_ERROR(AtTensor(program, id, NameTensor(program, id)));
    const Tensor& tensor = program.tensors(id);
    if (tensor.origin() == ORIGIN_COMPUTED && !results.insert(KeyOf(tensor)).second)
      return AtTensor(program, id, Refusal("an earlier result has the same layer, phase and name"));
  }
  return absl::OkStatus();
}

absl::Status CheckWitness(const Program& program, const Operation& operation) {
  const auto fits = [&](int input) {
    const Tensor& tensor = program.tensors(operation.inputs(input));
    return tensor.origin() == ORIGIN_WITNESS &&
           ShapeOf(tensor) == ShapeOf(program.tensors(operation.outputs(0)));
  };
  if (operation.inputs_size() < 2 || !fits(0) || !fits(1))
    return Refusal("its first two inputs must be a witness's, and of the shape of its result");
  const Witness& witness = operation.attributes().witness();
  const bool is_in_range = witness.unit() >= 0 &&
                           witness.unit() <= FormatOf(DATA_TYPE_BF16).unit() &&
                           witness.terms() >= 0 && witness.reach() >= 0 && witness.samples() >= 0 &&
                           std::isfinite(witness.terms() + witness.reach());
  return is_in_range
             ? absl::OkStatus()
             : Refusal(
                   "its witness needs a unit of at most 2^-8, and finite figures of at least 0");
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
  if (operation.opcode() == WITNESSED) return CheckWitness(program, operation);
  if (!has_formats) return Refusal("its implementation states no precision");
  if (operation.opcode() == REGION)
    return CheckRegion(program, operation, ReadMemory().total / kAuditBytesPerElement);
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
    // Such a tensor would be neither audited nor listed as unchecked.
    if (program.tensors(id).origin() == ORIGIN_COMPUTED && !written[id])
      return Refusal("tensor ", id, " is the result of no operation");
  }
  return absl::OkStatus();
}

// A tensor that is left out must be the operand of passed operations alone.
absl::Status CheckPasses(const Program& program, const TraceStep& step,
                         const std::set<TensorId>& left_out) {
  std::set<int> passed;
  for (const Pass& pass : step.passes()) {
    const int index = pass.operation();
    if (index < 0 || index >= program.operations_size()) return Refusal("a pass has no operation");
    std::set<int> outputs;
    for (const Pass::Result& result : pass.results()) outputs.insert(result.output());
    const int count = program.operations(index).outputs_size();
    if (pass.results_size() != count || std::ssize(outputs) != count || count == 0 ||
        *outputs.begin() != 0 || *outputs.rbegin() != count - 1)
      return Refusal("a pass needs one result for each output");
    passed.insert(index);
  }
  std::vector<TensorId> needed;
  if (program.has_loss()) needed.push_back(program.loss());
  if (program.has_logits()) needed.push_back(program.logits());
  for (const ModelOutput& output : program.outputs()) needed.push_back(output.tensor());
  for (int index = 0; index < program.operations_size(); ++index) {
    if (passed.contains(index)) continue;
    const Operation& operation = program.operations(index);
    needed.insert(needed.end(), operation.inputs().begin(), operation.inputs().end());
    needed.insert(needed.end(), operation.outputs().begin(), operation.outputs().end());
  }
  const auto lacking =
      std::ranges::find_if(needed, [&](TensorId id) { return left_out.contains(id); });
  if (lacking == needed.end()) return absl::OkStatus();
  return AtTensor(program, *lacking, Refusal("its elements do not lie in a buffer"));
}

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

absl::Status CheckRun(const TrialRun& run, const BufferLength& length_of) {
  for (const TrialRun::Result& result : run.results()) {
    if (result.type() != DATA_TYPE_F32 && result.type() != DATA_TYPE_F64)
      return Refusal("a trial's result ", Quoted(result.name()), " is neither fp32 nor fp64");
    auto bytes = static_cast<double>(SizeOf(result.type()));
    for (const int64_t length : result.shape())
      bytes *= length < 0 ? NAN : static_cast<double>(length);
    const auto fills = [&](int64_t buffer) {
      const std::optional<int64_t> length = length_of(buffer);
      return length && static_cast<double>(*length) == bytes;
    };
    if (!fills(result.values()) || (result.spread() != 0 && !fills(result.spread())))
      return Refusal("a trial's result ", Quoted(result.name()), " does not fill its buffer");
  }
  return absl::OkStatus();
}

absl::Status CheckTrial(const TrialRun& one, const TrialRun& other, double perturbation,
                        const BufferLength& length_of) {
  if (std::isnan(perturbation) || perturbation < 0 || perturbation >= 1)
    return Refusal("a trial's perturbation must be from 0 to below 1");
  RETURN_IF_ERROR(CheckRun(one, length_of));
  return CheckRun(other, length_of);
}

}  // namespace

absl::StatusOr<Manifest> TakeManifest(TraceStep& step, const BufferLength& length_of) {
  Manifest manifest;
  Program& program = *manifest.mutable_program() = std::move(*step.mutable_program());
  program.set_format_version(kProgramFormatVersion);
  program.clear_carries();
  Plan& plan = *manifest.mutable_plan();
  *plan.mutable_implementations() = std::move(*step.mutable_implementations());
  if (step.placements_size() != program.tensors_size())
    return Refusal("each tensor needs one placement");
  const double memory = ReadMemory().total;
  std::set<TensorId> left_out;
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    const Tensor& tensor = program.tensors(id);
    const bool is_left_out = !step.passes().empty() && step.placements(id).buffer() == 0;
    RETURN_IF_ERROR(AtTensor(program, id, CheckShape(tensor, is_left_out ? kMostBytes : memory)));
    absl::StatusOr<Plan::Buffer> buffer =
        is_left_out ? StandInFor(tensor) : BufferOf(tensor, step.placements(id), length_of);
    RETURN_IF_ERROR(AtTensor(program, id, buffer.status()));
    *plan.add_buffers() = *std::move(buffer);
    if (is_left_out) left_out.insert(id);
  }
  if (!step.passes().empty()) RETURN_IF_ERROR(CheckPasses(program, step, left_out));
  step.clear_program();
  step.clear_implementations();
  step.clear_placements();
  return manifest;
}

absl::Status CheckStep(Manifest& manifest, TraceStep& rest) {
  Program& program = *manifest.mutable_program();
  if (rest.has_died()) *rest.mutable_death() = FindingOf(rest.died());
  if (rest.has_death()) {
    program.Clear();
    return CheckFinding(*rest.mutable_death());
  }
  // Format 1 has no way to say that a program does without infinities.
  manifest.mutable_plan()->set_allows_infinities(true);
  RETURN_IF_ERROR(NameTensors(program));
  RETURN_IF_ERROR(CheckOperations(manifest));

  std::vector<TensorId> named(rest.corrupted().begin(), rest.corrupted().end());
  if (program.has_loss()) named.push_back(program.loss());
  if (program.has_logits()) named.push_back(program.logits());
  for (const ModelOutput& output : program.outputs()) named.push_back(output.tensor());
  if (!std::ranges::all_of(named, std::bind_front(IsTensor, std::cref(program))))
    return Refusal("its loss, an output or a corrupted tensor does not exist");
  for (v1::Finding& fault : *rest.mutable_faults()) RETURN_IF_ERROR(CheckFinding(fault));
  if (!rest.corrupted().empty() && rest.faults().empty() && rest.changes().empty())
    return Refusal("a corrupted tensor needs a fault");
  return absl::OkStatus();
}

absl::StatusOr<Manifest> TakeLiveWindow(TraceStep& window, int64_t bytes) {
  Program& program = *window.mutable_program();
  for (Tensor& tensor : *program.mutable_tensors()) tensor.set_origin(ORIGIN_BATCH);
  for (const Operation& operation : program.operations()) {
    for (const TensorId id : operation.outputs()) {
      if (IsTensor(program, id)) program.mutable_tensors(id)->set_origin(ORIGIN_COMPUTED);
    }
  }
  window.clear_passes();
  const BufferLength rest = [bytes](int64_t position) {
    return position >= 0 && position <= bytes ? std::optional(bytes - position) : std::nullopt;
  };
  ASSIGN_OR_RETURN(Manifest manifest, TakeManifest(window, rest));
  manifest.mutable_plan()->set_allows_infinities(true);
  manifest.mutable_plan()->set_bytes(bytes);
  RETURN_IF_ERROR(CheckOperations(manifest));
  return manifest;
}

absl::Status CheckSummary(TraceSummary& summary, const BufferLength& length_of) {
  for (const Death& death : summary.deaths()) *summary.add_faults() = FindingOf(death);
  for (v1::Finding& fault : *summary.mutable_faults()) RETURN_IF_ERROR(CheckFinding(fault));
  for (const ModuleTrial& trial : summary.module_trials())
    RETURN_IF_ERROR(CheckTrial(trial.baseline(), trial.side(), trial.perturbation(), length_of));
  const UnrecordedTrial& trial = summary.unrecorded_trial();
  return CheckTrial(trial.recorded(), trial.unrecorded(), trial.perturbation(), length_of);
}

}  // namespace zooparity
