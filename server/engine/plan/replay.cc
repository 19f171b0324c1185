#include "server/engine/plan/replay.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/file.h"
#include "core/base/key_values.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/operations.h"
#include "core/program/sizes.h"
#include "core/recording/layout.h"
#include "server/engine/plan/seeded_operation.h"

namespace zooparity {
namespace {

// Only the backend that chose a layout is sure to take it. An operation that was never prepared has
// no layouts yet.
Job::Side SideFor(SideSpec spec, Program program, const RecordingHeader& header) {
  const absl::StatusOr<KeyValues> recorded = ParseKeyValues(header.side().backend());
  Job::Side side{std::move(spec), std::move(program)};
  side.own_layouts = header.manifest().plan().implementations().empty();
  const bool native = recorded.ok() && recorded->name == side.spec.backend && !side.own_layouts;
  for (TensorId id = 0; id < side.program.tensors_size(); ++id) {
    Tensor& tensor = *side.program.mutable_tensors(id);
    if (IsReadAs(Role::kLabels, side.program, id)) {
      tensor.set_type(DATA_TYPE_I32);
    } else if (FormatOf(tensor.type()).is_float() && !IsNarrow(tensor.type())) {
      tensor.set_type(side.spec.type);
    }
    if (native && tensor.origin() != ORIGIN_COMPUTED) {
      side.layouts[id] = LayoutLike(header.manifest().plan().buffers(id).layout(), ShapeOf(tensor));
    }
  }
  return side;
}

Values Corner(const Values& values, const Nchw& whole, const Nchw& part) {
  Values corner(ElementCount(part.axes()));
  ForEachStrided(part.axes(), StridesOf(whole.axes()),
                 [&](int64_t index, int64_t source) { corner[index] = values[source]; });
  return corner;
}

}  // namespace

absl::StatusOr<StoredRecording> ReadReproducer(const std::string& path, const Files& files) {
  ASSIGN_OR_RETURN(File file, files.Open(path));
  return DecodeReproducer(std::move(file));
}

absl::Status PlanReplay(Catalog& catalog, const Files& files, Job& job) {
  v1::Comparison& request = job.request;
  RecordingHeader header;
  if (request.operation().empty()) {
    ASSIGN_OR_RETURN(job.recording, ReadReproducer(request.recording(), files));
    header = job.recording->header;
    // A shorter sum loses less, and the reproducer must show its bug at any size that has it.
    if (header.finding().kind() == v1::FINDING_KIND_REDUCED_PRECISION)
      request.set_strict_sums(true);
  } else {
    ASSIGN_OR_RETURN(*header.mutable_manifest()->mutable_program(),
                     ParseOperation(request.operation()));
  }
  ASSIGN_OR_RETURN(const Program program, CutTo(request.cut(), header.manifest().program()));
  ASSIGN_OR_RETURN(*request.mutable_cut(), SizesOf(program));
  if (request.backends().empty()) {
    const std::string& recorded = header.side().backend();
    ASSIGN_OR_RETURN(const KeyValues side, ParseKeyValues(recorded));
    if (side.values.contains(kLibraryKey)) {
      return Refusal(request.recording(), " was recorded on ", recorded,
                     ". A file never makes a library load: if you trust that one, give the side "
                     "with --backend");
    }
    request.add_backends(recorded);
  }
  for (const std::string& text : request.backends()) {
    ASSIGN_OR_RETURN(SideSpec spec, catalog.ParseSide(text));
    job.sides.push_back(SideFor(std::move(spec), program, header));
  }
  return absl::OkStatus();
}

absl::Status CopyCorners(const Recording& recorded, const Program& program,
                         const Recording& inputs) {
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    const Tensor& tensor = program.tensors(id);
    if (tensor.origin() == ORIGIN_COMPUTED) continue;
    Values values =
        Corner(recorded.View(id).Read(), Nchw(ShapeOf(recorded.tensor(id))), Nchw(ShapeOf(tensor)));
    if (IsReadAs(Role::kLabels, program, id)) {
      // A cut may have taken a label's class away.
      const auto classes =
          static_cast<double>(Nchw(ShapeOf(program.tensors(program.operations(0).inputs(0)))).c);
      for (double& label : values) {
        if (!std::isfinite(label) || label < 0)
          return Refusal("the reproducer has a label that is no class");
        label = std::fmod(label, classes);
      }
    }
    inputs.View(inputs.Find(KeyOf(tensor)).value()).Write(values);
  }
  return absl::OkStatus();
}

}  // namespace zooparity
