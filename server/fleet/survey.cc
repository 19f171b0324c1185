#include "server/fleet/survey.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/fleet/equipment.h"

namespace zooparity::fleet {
namespace {

constexpr int kLastDevice = 255;

absl::StatusOr<wire::Environment> TryOn(int gpu, const std::string& backend, WorkerPool& pool) {
  pool.EndIdle();
  return TryToStart(absl::StrCat(backend, ":device=", gpu), pool);
}

// A worker refuses a GPU that is not there with "there is no GPU 255; the last is 7". The count
// keeps a GPU that does not start from hiding itself and those after it.
int CountGpus(const std::string& backend, WorkerPool& pool) {
  const absl::Status refusal = TryOn(kLastDevice, backend, pool).status();
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(refusal.message(), "the last is ");
  int last = 0;
  return absl::SimpleAtoi(parts.second, &last) ? last + 1 : 0;
}

}  // namespace

absl::StatusOr<wire::Environment> TryToStart(const std::string& side, WorkerPool& pool) {
  ASSIGN_OR_RETURN(const SideSpec spec, pool.catalog().ParseSide(side));
  ASSIGN_OR_RETURN(WarmProcess worker, pool.TakeWorker(spec, {}));
  wire::Environment environment = worker.environment;
  pool.PutBack(std::move(worker));
  return environment;
}

Survey SurveyMachine() {
  Survey survey;
  WorkerPool pool(Catalog::DefaultFolder());
  for (const std::string& name : pool.catalog().Backends()) {
    absl::StatusOr<wire::Environment> started = TryToStart(name, pool);
    const int count = CountGpus(name, pool);
    std::vector<std::string> gpus;
    for (int gpu = 0; gpu <= kLastDevice; ++gpu) {
      const absl::StatusOr<wire::Environment> on_gpu = gpu == 0 ? started : TryOn(gpu, name, pool);
      const bool works = on_gpu.ok() && on_gpu->has_gpu();
      if (!works && gpu >= count) break;
      gpus.push_back(works ? on_gpu->facts().at("device") : kLostGpu);
      if (!started.ok() && works) started = on_gpu;
    }
    v1::BackendInfo& backend = *survey.host.add_backends();
    backend.set_name(name);
    backend.set_available(started.ok());
    backend.set_reason(Printable(started.status().message()));
    if (started.ok()) *backend.mutable_environment() = started->facts();
    if (!gpus.empty()) survey.gpu_backends.push_back(name);
    if (std::ssize(gpus) > survey.host.gpus_size())
      survey.host.mutable_gpus()->Assign(gpus.begin(), gpus.end());
  }
  return survey;
}

}  // namespace zooparity::fleet
