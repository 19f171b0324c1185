#include "server/engine/workers/worker_pool.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr size_t kMostIdle = 8;
constexpr const char* kJudgeKey = "judge";

}  // namespace

absl::StatusOr<WarmProcess> WorkerPool::TakeWorker(const SideSpec& side,
                                                   const std::stop_token& stop) {
  RETURN_IF_ERROR(side.broken);
  const std::string key = absl::StrCat(
      side.backend, ":", absl::StrJoin(side.options, ",", absl::PairFormatter("=")),
      side.identifies_library ? " identified " : "", side.library ? side.library->Identity() : "");
  if (std::optional<WarmProcess> idle = TakeIdle(key)) return *std::move(idle);

  std::vector<std::string> variables =
      side.library ? side.library->LoaderVariables() : std::vector<std::string>();
  variables.insert(variables.end(), variables_.begin(), variables_.end());
  ASSIGN_OR_RETURN(
      std::unique_ptr<ChildProcess> process,
      ChildProcess::Spawn(catalog_.WorkerProgram(side.backend, side.library), variables));
  wire::WorkerRequest request;
  request.mutable_start()->mutable_options()->insert(side.options.begin(), side.options.end());
  request.mutable_start()->set_identify_library(side.identifies_library);
  absl::StatusOr<wire::Reply> reply = process->Call(request, {.stop = stop});
  if (absl::IsCancelled(reply.status())) return reply.status();
  if (!reply.ok()) return absl::UnavailableError(reply.status().message());
  RETURN_IF_ERROR(IdentifyLibrary(side.library, *reply->mutable_environment()));
  return WarmProcess{key, std::move(process), reply->environment()};
}

absl::StatusOr<WarmProcess> WorkerPool::TakeJudge() {
  if (std::optional<WarmProcess> idle = TakeIdle(kJudgeKey)) return *std::move(idle);
  ASSIGN_OR_RETURN(std::unique_ptr<ChildProcess> process,
                   ChildProcess::Spawn(catalog_.JudgeProgram(), variables_));
  return WarmProcess{kJudgeKey, std::move(process)};
}

void WorkerPool::PutBack(WarmProcess warm) {
  const std::lock_guard lock(mutex_);
  idle_.push_front(std::move(warm));
  if (idle_.size() > kMostIdle) idle_.pop_back();
}

void WorkerPool::EndIdle() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
}

std::optional<WarmProcess> WorkerPool::TakeIdle(const std::string& key) {
  const std::lock_guard lock(mutex_);
  // One that died while it waited is no fault of the next run.
  idle_.remove_if([](const WarmProcess& warm) { return !warm.process->IsIdle(); });
  const auto found = std::ranges::find(idle_, key, &WarmProcess::key);
  if (found == idle_.end()) return std::nullopt;
  WarmProcess warm = std::move(*found);
  idle_.erase(found);
  return warm;
}

}  // namespace zooparity
