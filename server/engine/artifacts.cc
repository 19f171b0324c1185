#include "server/engine/artifacts.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/recording/faults.h"
#include "server/engine/plan/artifact_paths.h"
#include "server/engine/plan/dump.h"
#include "server/engine/plan/traces.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

void ListCorrupted(const v1::Finding& finding, const Recording& recording, TraceStep& step) {
  const std::optional<TensorId> id =
      recording.Find({finding.layer(), finding.phase(), finding.tensor()});
  if (id && finding.kind() == v1::FINDING_KIND_CORRUPTED) step.add_corrupted(*id);
  for (const v1::Finding& consequence : finding.consequences())
    ListCorrupted(consequence, recording, step);
}

// The step carries the findings that its tensors alone would not show again.
TraceStep StepOf(int side, const Recording& recording, const wire::Judgement& judgement) {
  TraceStep step;
  for (const v1::Finding& finding : judgement.findings()) {
    if (finding.side() != side || !IsInvisibleInTensors(finding)) continue;
    *step.add_faults() = finding;
    ListCorrupted(finding, recording, step);
  }
  return step;
}

// What it died of may lie in an earlier operation.
TraceStep StepOf(const v1::Finding& death, const wire::Judgement& judgement) {
  TraceStep step;
  const auto cause = std::ranges::find(judgement.findings(), death.side(), &v1::Finding::side);
  *step.mutable_death() = cause == judgement.findings().end() ? death : *cause;
  if (cause != judgement.findings().end()) *step.mutable_death()->add_consequences() = death;
  return step;
}

}  // namespace

absl::Status Artifacts::AddStep(const wire::Judgement& judgement,
                                const std::vector<v1::Finding>& deaths) {
  const v1::Comparison& request = job_.request;
  const bool may_yet_fail = !has_failure_ && judgement.step() + 1 < request.steps();
  const bool records = !request.record().empty() && (WantsRun() || may_yet_fail),
             dumps = !request.dump().empty() && WantsRun();
  if (!records && !dumps) return absl::OkStatus();
  for (const int side : judgement.completed()) {
    ASSIGN_OR_RETURN(const Recording recording,
                     Recording::Map(sides_[side]->manifest(), sides_[side]->fd(),
                                    Mapping::Access::kReadOnDemand));
    if (records) RETURN_IF_ERROR(AddToTrace(side, StepOf(side, recording, judgement), &recording));
    const std::string name =
        absl::StrCat("side-", side, "-step-", judgement.step(), ".safetensors");
    if (dumps) RETURN_IF_ERROR(Dump(recording, request.dump(), DumpFolder(request) / name));
  }
  for (const v1::Finding& death : deaths) {
    if (records) RETURN_IF_ERROR(AddToTrace(death.side(), StepOf(death, judgement), nullptr));
  }
  return absl::OkStatus();
}

absl::Status Artifacts::AddToTrace(int side, TraceStep step, const Recording* recording) {
  if (!job_.sides[side].is_recordable) return absl::OkStatus();
  if (!traces_.contains(side)) {
    ASSIGN_OR_RETURN(std::unique_ptr<StagedFile> staged,
                     StagedFile::CreatePrivate(TraceOf(side, job_.request)));
    ASSIGN_OR_RETURN(TraceWriter writer,
                     TraceWriter::Create(std::bind_front(&File::Append, &staged->file())));
    traces_.emplace(side, StagedTrace{std::move(staged), std::move(writer)});
  }
  TraceWriter& writer = traces_.at(side).writer;
  if (recording == nullptr) return writer.AddStep(std::move(step));
  const v1::Side described = sides_[side]->Describe();
  step.set_seconds(*described.step_seconds().rbegin());
  return writer.AddStep(std::move(step), recording->manifest(), recording->bytes());
}

absl::Status Artifacts::EndRun(uint64_t seed, const std::string& inputs_digest) {
  std::map<int, StagedTrace> traces = std::exchange(traces_, {});
  if (!WantsRun()) return absl::OkStatus();
  has_failure_ = ledger_.run_failed();
  TraceSummary summary;
  *summary.mutable_work() = WorkOf(job_.request);
  summary.set_seed(seed);
  if (seed == job_.request.seed()) summary.set_inputs_digest(inputs_digest);
  for (auto& [side, trace] : traces) {
    *summary.mutable_side() = sides_[side]->Describe();
    RETURN_IF_ERROR(trace.writer.Finish(summary));
    RETURN_IF_ERROR(trace.file->Seal());
    RETURN_IF_ERROR(trace.file->Publish());
  }
  return absl::OkStatus();
}

}  // namespace zooparity
