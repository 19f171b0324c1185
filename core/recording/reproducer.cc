#include "core/recording/reproducer.h"

#include <cstring>
#include <set>
#include <utility>

#include "core/base/checksum.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formats.h"
#include "core/program/sizes.h"
#include "core/recording/faults.h"
#include "core/recording/layout.h"
#include "core/recording/trace_file.h"

namespace zooparity {
namespace {

// A backend needs more of an operation than the judge does. One that was never prepared has no
// implementations.
absl::Status CheckCanRun(Manifest& manifest) {
  const Program& program = manifest.program();
  if (const absl::Status fits = SizesOf(program).status(); !fits.ok())
    return Refusal(fits.message());
  for (Implementation& implementation : *manifest.mutable_plan()->mutable_implementations()) {
    if (!StateFormats(implementation)) return Refusal("it states no precision");
  }
  std::set<TensorKey> keys;
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    const Tensor& tensor = program.tensors(id);
    if (tensor.has_base() || !IsSound(ShapeOf(tensor), manifest.plan().buffers(id).layout()))
      return Refusal("a tensor has no elements of its own");
    if (!keys.insert(KeyOf(tensor)).second) return Refusal("two tensors have one name");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> EncodeReproducer(RecordingHeader header, absl::string_view bytes) {
  std::string file;
  ASSIGN_OR_RETURN(TraceWriter writer, TraceWriter::Create([&file](absl::string_view part) {
                     file.append(part.data(), part.size());
                     return absl::OkStatus();
                   }));
  TraceStep step;
  v1::Finding finding = header.finding();
  finding.set_operation(header.manifest().program().operations_size() - 1);
  if (IsDeath(finding)) *step.mutable_death() = finding;
  if (IsInvisibleInTensors(finding)) *step.add_faults() = finding;
  RETURN_IF_ERROR(
      writer.AddStep(std::move(step), header.manifest(), std::as_bytes(std::span(bytes))));

  TraceSummary summary;
  *summary.mutable_side() = header.side();
  summary.set_model(header.comparison().model());
  summary.set_seed(finding.seed());
  header.clear_side();
  header.clear_manifest();
  *summary.mutable_reproducer() = std::move(header);
  RETURN_IF_ERROR(writer.Finish(summary));
  return file;
}

absl::StatusOr<StoredRecording> DecodeReproducer(File file) {
  const std::string name = file.name();
  if (file.size() > kLargestReproducer)
    return Refusal(name, ": it is not a reproducer, which has at most 1 GiB");
  ASSIGN_OR_RETURN(const std::shared_ptr<const Trace> trace,
                   Trace::Open(std::move(file), "reproducer"));
  if (!trace->summary().has_reproducer() || trace->runs() == 0)
    return Refusal(
        name,
        ": it is not a reproducer but a side's trace, which `compare --backend trace:FILE` takes");
  ASSIGN_OR_RETURN(Trace::Step step, trace->Read(0, 0));
  RETURN_IF_ERROR(At(name, CheckCanRun(step.manifest)));

  ASSIGN_OR_RETURN(Recording recording, Recording::Create(step.manifest));
  for (const int64_t position : step.buffers) {
    ASSIGN_OR_RETURN(const std::string buffer,
                     trace->file().Read(position, trace->buffer(position).length));
    if (Checksum(std::as_bytes(std::span(buffer))) != trace->buffer(position).checksum)
      return DamageIn(name, position);
    std::memcpy(recording.bytes().subspan(position).data(), buffer.data(), buffer.size());
  }
  RecordingHeader header = trace->summary().reproducer();
  *header.mutable_side() = trace->summary().side();
  *header.mutable_manifest() = std::move(step.manifest);
  return StoredRecording{std::move(header), std::move(recording)};
}

}  // namespace zooparity
