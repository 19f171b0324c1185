#include "server/engine/plan/artifact_paths.h"

#include <algorithm>

#include "core/base/refusal.h"
#include "core/base/staged_file.h"
#include "core/base/status_macros.h"
#include "server/engine/plan/dump.h"
#include "server/engine/plan/traces.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

absl::Status CheckNoTraceIsLost(const Job& job) {
  for (int side = 0; side < std::ssize(job.sides); ++side) {
    for (const std::string& read : TracePaths(job.request)) {
      std::error_code absent;
      if (job.sides[side].is_recordable &&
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

}  // namespace

std::filesystem::path DumpFolder(const v1::Comparison& request) {
  if (!request.dump_to().empty()) return request.dump_to();
  return request.record().empty() ? "zooparity-dump" : request.record();
}

std::filesystem::path TraceOf(int side, const v1::Comparison& request) {
  return std::filesystem::path(request.record()) / absl::StrCat("side-", side, ".trace");
}

absl::Status PlanArtifacts(const Job& job) {
  const v1::Comparison& request = job.request;
  for (const std::string& pattern : request.dump()) {
    const auto has_match = [&](const Job::Side& side) {
      return side.program.tensors().empty() ||
             std::ranges::any_of(side.program.tensors(), std::bind_front(IsChosen, pattern));
    };
    if (std::ranges::none_of(job.sides, has_match))
      return Refusal("--dump '", pattern, "' matches no layer, and no tensor's layer/phase/name");
  }
  if (!request.record().empty() && std::ranges::none_of(job.sides, &Job::Side::is_recordable))
    return Refusal("--record has nothing to do: each side is a trace already");
  if (!request.dump().empty()) RETURN_IF_ERROR(MakeFolder(DumpFolder(request)));
  if (request.record().empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckNoTraceIsLost(job));
  // A run that never begins must not leave an earlier one's trace to be taken for its own.
  for (int side = 0; side < std::ssize(job.sides); ++side) {
    std::error_code absent;
    if (job.sides[side].is_recordable) std::filesystem::remove(TraceOf(side, request), absent);
  }
  return MakeFolder(request.record());
}

}  // namespace zooparity
