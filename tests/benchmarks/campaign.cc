// Counts false alarms on healthy sides and misses of planted faults, for the audit and for the
// usual tolerances. docs/internals/evidence.md holds its tables.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <mutex>
#include <random>
#include <thread>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "server/engine/compare.h"
#include "server/engine/request/request.h"
#include "tests/benchmarks/campaign_tally.h"
#include "tests/support/graph_runs.h"

ABSL_FLAG(uint64_t, seed, 1, "of the first faulty run; those of the healthy runs follow theirs");
ABSL_FLAG(int, faulty, 1000, "runs with one planted fault");
ABSL_FLAG(int, healthy, 1100, "runs with none");
ABSL_FLAG(int, jobs, 0, "runs at a time; 0 is one for each core");
ABSL_FLAG(std::string, second, "", "the second side of every run, such as onednn:dtype=bf16");
ABSL_FLAG(std::string, reproducers, "", "a folder for the reproducers of each run that fails");
ABSL_FLAG(double, minutes, 0, "start no run after this long; 0 is no limit");

namespace zooparity::campaign {
namespace {

using Sides = std::vector<std::string>;

// So many runs in a row have the same sides, so that their workers stay warm.
constexpr int kStretch = 8;

const Sides& CpuSides() {
  static const auto* const sides = new Sides{"onednn:threads=2",
                                             "onednn:layout=nchw,threads=1",
                                             "onednn:layout=nhwc,threads=3",
                                             "onednn:isa=avx2,threads=4",
                                             "onednn:isa=avx2,layout=nchw,threads=2",
                                             "onednn:isa=avx2,layout=nhwc,threads=1",
                                             "onednn:isa=sse41,threads=2",
                                             "onednn:isa=avx,threads=1",
                                             "onednn:isa=avx512_core,threads=7",
                                             "onednn:strict=on,threads=1",
                                             "onednn:strict=on,layout=nchw,threads=2"};
  return *sides;
}

const Sides& GpuSides() {
  static const auto* const sides = new Sides{"cudnn",
                                             "cudnn:layout=nhwc",
                                             "cudnn:deterministic=on",
                                             "cudnn:engine=fft",
                                             "cudnn:engine=winograd",
                                             "cudnn:math=tf32",
                                             "cudnn:math=tf32,layout=nhwc,deterministic=on"};
  return *sides;
}

bool IsAvailable(const std::string& side) {
  const absl::StatusOr<SideSpec> spec = TestPool().catalog().ParseSide(side);
  return spec.ok() && TestPool().TakeWorker(*spec, {}).ok();
}

class Campaign {
 public:
  Campaign() {
    std::ranges::copy_if(CpuSides(), std::back_inserter(first_), IsAvailable);
    second_ = has_gpu_ ? GpuSides() : Sides(first_.begin() + 1, first_.end());
    if (const std::string side = absl::GetFlag(FLAGS_second); !side.empty()) second_ = {side};
    // TF32 is allowed errors larger than the faintest faults.
    std::ranges::copy_if(second_, std::back_inserter(second_in_fp32_), [](const std::string& side) {
      return side.find("tf32") == std::string::npos;
    });
    for (int first = 0; first < runs_; first += kStretch) stretches_.push_back(first);
    // So that a campaign that runs out of time has had runs of both kinds.
    std::ranges::shuffle(stretches_, std::mt19937_64(absl::GetFlag(FLAGS_seed)));
  }

  void Work() {
    WorkerPool pool(TestPrograms());
    for (size_t stretch = 0; (stretch = next_stretch_++) < stretches_.size();) {
      const int first = stretches_[stretch];
      for (int run = first; run < std::min(first + kStretch, runs_) && !IsOutOfTime(); ++run) {
        if (const absl::Status status = Run(run, pool); !status.ok()) {
          std::cerr << "run " << run << ": " << status.message() << "\n";
          broken_ = true;
        }
      }
    }
  }

  bool Conclude() const {
    tally_.PrintTables();
    return tally_.MeetsTheMark() && !broken_;
  }

 private:
  bool IsOutOfTime() const {
    const std::chrono::duration<double, std::ratio<60>> limit(absl::GetFlag(FLAGS_minutes));
    return limit.count() > 0 && std::chrono::steady_clock::now() - began_ > limit;
  }

  absl::Status Run(int run, WorkerPool& pool) {
    const bool faulty = run < absl::GetFlag(FLAGS_faulty);
    const uint64_t seed = absl::GetFlag(FLAGS_seed) + run, turn = seed / kStretch;
    const Sides& second = faulty ? second_in_fp32_ : second_;
    const Sides sides = {first_[turn % first_.size()], second[turn % second.size()]};
    ASSIGN_OR_RETURN(Trial trial,
                     (faulty ? DrawFaultyTrial : DrawHealthyTrial)(seed, sides, pool.catalog()));
    // Left to itself, the judge would find most of these models too small for a GPU.
    trial.job.request.set_judge(has_gpu_ && seed % 4 != 0 ? kJudgeOnGpu : kJudgeOnCpu);
    Sinks sinks;
    if (const std::string folder = absl::GetFlag(FLAGS_reproducers); !folder.empty()) {
      sinks.reproducer = [=](const std::string& name, const std::string& file) {
        std::ofstream out(absl::StrCat(folder, "/", seed, "-", name), std::ios::binary);
        return out << file ? absl::OkStatus() : absl::NotFoundError("cannot write to " + folder);
      };
    }
    ASSIGN_OR_RETURN(const v1::Report report, Compare(trial.job, pool, {}, sinks));
    const std::lock_guard lock(mutex_);
    tally_.Add(trial, report);
    return absl::OkStatus();
  }

  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  const int runs_ = absl::GetFlag(FLAGS_faulty) + absl::GetFlag(FLAGS_healthy);
  const bool has_gpu_ = IsAvailable("cudnn");
  Sides first_, second_, second_in_fp32_;
  // The first run of each.
  std::vector<int> stretches_;
  std::atomic<size_t> next_stretch_ = 0;
  std::atomic<bool> broken_ = false;
  std::mutex mutex_;
  Tally tally_;
};

bool RunCampaign() {
  // The runs share the cores, so no judge may take them all and no idle thread may spin.
  setenv("OMP_NUM_THREADS", "2", /*replace=*/0);
  setenv("OMP_WAIT_POLICY", "passive", /*replace=*/0);
  Campaign campaign;
  const int jobs = absl::GetFlag(FLAGS_jobs);
  std::vector<std::jthread> threads(jobs > 0 ? jobs : std::thread::hardware_concurrency());
  for (std::jthread& thread : threads) thread = std::jthread(&Campaign::Work, &campaign);
  threads.clear();
  return campaign.Conclude();
}

}  // namespace
}  // namespace zooparity::campaign

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage(
      "counts false alarms and missed faults, on the GPU too if there is one");
  absl::ParseCommandLine(argc, argv);
  return zooparity::campaign::RunCampaign() ? 0 : 1;
}
