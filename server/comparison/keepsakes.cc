#include "server/comparison/keepsakes.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "models/files/refusal.h"
#include "proto/status_macros.h"
#include "server/comparison/dump.h"
#include "server/comparison/request.h"
#include "server/comparison/traces.h"

namespace zooparity {
namespace {

std::filesystem::path DumpFolder(const v1::Comparison& request) {
  if (!request.dump_to().empty()) return request.dump_to();
  return request.record().empty() ? "zooparity-dump" : request.record();
}

std::filesystem::path TraceOf(int side, const v1::Comparison& request) {
  return std::filesystem::path(request.record()) / absl::StrCat("side-", side, ".trace");
}

absl::Status CheckNoTraceIsLost(const Job& job) {
  for (int side = 0; side < std::ssize(job.sides); ++side) {
    for (const std::string& read : TracePaths(job.request)) {
      std::error_code absent;
      if (!job.sides[side].trace &&
          std::filesystem::equivalent(TraceOf(side, job.request), read, absent))
        return Refusal("--record would overwrite ", read, "; choose another folder");
    }
  }
  return absl::OkStatus();
}

absl::Status MakeFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return Refusal("cannot write ", folder.native(), ": ", error.message());
  return StagedFile::Create(folder / "side-0").status();
}

void ListCorrupted(const v1::Finding& finding, const Recording& recording, TraceStep& step) {
  const std::optional<TensorId> id =
      recording.Find({finding.layer(), finding.phase(), finding.tensor()});
  if (id && finding.kind() == v1::FINDING_KIND_CORRUPTED) step.add_corrupted(*id);
  for (const v1::Finding& consequence : finding.consequences())
    ListCorrupted(consequence, recording, step);
}

// With the findings that came from the worker's trail, which a trace does not hold.
TraceStep StepOf(int side, const Recording& recording, const wire::Judgement& judgement) {
  TraceStep step;
  for (const v1::Finding& finding : judgement.findings()) {
    const v1::FindingKind kind = finding.kind();
    const bool is_of_trail = kind == v1::FINDING_KIND_CORRUPTED ||
                             kind == v1::FINDING_KIND_OVERRUN || kind == v1::FINDING_KIND_FLAKY;
    if (finding.side() != side || !is_of_trail) continue;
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

absl::Status PlanKeepsakes(const Job& job) {
  const v1::Comparison& request = job.request;
  for (const std::string& pattern : request.dump()) {
    const auto has_match = [&](const Job::Side& side) {
      return side.program.tensors().empty() ||
             std::ranges::any_of(side.program.tensors(), std::bind_front(IsChosen, pattern));
    };
    if (std::ranges::none_of(job.sides, has_match))
      return Refusal("--dump '", pattern, "' matches no layer, and no tensor's layer/phase/name");
  }
  if (!request.record().empty() && job.FirstLiveSide() == nullptr)
    return Refusal("--record has nothing to do: each side is a trace already");
  if (!request.dump().empty()) RETURN_IF_ERROR(MakeFolder(DumpFolder(request)));
  if (request.record().empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckNoTraceIsLost(job));
  return MakeFolder(request.record());
}

absl::Status Keepsakes::AddStep(const wire::JudgeRequest::Judge& step,
                                const wire::Judgement& judgement,
                                const std::vector<v1::Finding>& deaths) {
  const v1::Comparison& request = job_.request;
  const bool may_yet_fail = !has_failure_ && step.step() + 1 < request.steps();
  const bool records = !request.record().empty() && (WantsRun() || may_yet_fail),
             dumps = !request.dump().empty() && WantsRun();
  if (!records && !dumps) return absl::OkStatus();
  for (const int side : step.sides()) {
    ASSIGN_OR_RETURN(
        const Recording recording,
        Recording::Map(sides_[side]->manifest(), sides_[side]->fd(), Mapping::Access::kReadOnly));
    if (records) RETURN_IF_ERROR(AddToTrace(side, StepOf(side, recording, judgement), &recording));
    const std::string name = absl::StrCat("side-", side, "-step-", step.step(), ".safetensors");
    if (dumps) RETURN_IF_ERROR(Dump(recording, request.dump(), DumpFolder(request) / name));
  }
  for (const v1::Finding& death : deaths) {
    if (records) RETURN_IF_ERROR(AddToTrace(death.side(), StepOf(death, judgement), nullptr));
  }
  return absl::OkStatus();
}

absl::Status Keepsakes::AddToTrace(int side, TraceStep step, const Recording* recording) {
  if (job_.sides[side].trace) return absl::OkStatus();
  if (!writers_.contains(side)) {
    ASSIGN_OR_RETURN(TraceWriter writer, TraceWriter::Create(TraceOf(side, job_.request)));
    writers_.emplace(side, std::move(writer));
  }
  const v1::Side described = sides_[side]->Describe();
  if (recording != nullptr) step.set_seconds(*described.step_seconds().rbegin());
  return writers_.at(side).AddStep(std::move(step), recording);
}

absl::Status Keepsakes::EndRun(uint64_t seed, const std::string& inputs_digest) {
  std::map<int, TraceWriter> writers = std::exchange(writers_, {});
  if (!WantsRun()) return absl::OkStatus();
  has_failure_ = ledger_.run_failed();
  TraceSummary summary;
  *summary.mutable_work() = WorkOf(job_.request);
  summary.set_seed(seed);
  if (seed == job_.request.seed()) summary.set_inputs_digest(inputs_digest);
  for (auto& [side, writer] : writers) {
    *summary.mutable_side() = sides_[side]->Describe();
    RETURN_IF_ERROR(writer.Publish(summary));
  }
  return absl::OkStatus();
}

}  // namespace zooparity
