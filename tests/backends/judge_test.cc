#include "backends/judge/judge.h"

#include <atomic>
#include <cmath>

#include "backends/recording/fingerprint.h"
#include "tests/support/graph_runs.h"
#include "tests/support/reference_run.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class JudgeTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(Job job,
                         TestJob(GraphOfEveryKind(), TestRequest({"reference", "reference"})));
    ASSERT_OK_AND_ASSIGN(run_, ReferenceRun::Start(std::move(job)));
    ASSERT_OK(run_->Step(0));
    judge_.emplace(run_->inputs(), std::vector{run_->recording()}, false);
  }

  // As if something had written to the tensor after its operation.
  void Overwrite(const TensorKey& key, double value) {
    Values values = run_->View(key).Read();
    values.back() = value;
    run_->View(key).Write(values);
  }

  // As if the worker itself had left that value.
  void Miscompute(const TensorKey& key, double value) {
    Overwrite(key, value);
    const TensorId id = run_->recording().Find(key).value();
    const std::span<std::byte> buffer = run_->recording().Buffer(id);
    run_->recording().fingerprints()[id] = Fingerprint(buffer.data(), buffer.size());
  }

  wire::Judgement Judged(int step) {
    return judge_->JudgeStep(step, {0}, [](int64_t /*done*/, int64_t /*total*/) {});
  }

  std::vector<std::pair<v1::FindingKind, TensorKey>> Findings(int step = 0) {
    const wire::Judgement judgement = Judged(step);
    std::vector<std::pair<v1::FindingKind, TensorKey>> findings;
    for (const v1::Finding& finding : judgement.findings()) {
      findings.emplace_back(finding.kind(),
                            TensorKey(finding.layer(), finding.phase(), finding.tensor()));
    }
    return findings;
  }

  std::unique_ptr<ReferenceRun> run_;
  std::optional<Judge> judge_;
};

TEST_F(JudgeTest, AuditsEveryComputedTensor) {
  const wire::Judgement judgement = Judged(0);
  EXPECT_THAT(judgement.findings(), IsEmpty());
  EXPECT_EQ(
      std::ranges::count(judgement.audits(), v1::AUDIT_OUTCOME_WITHIN_BOUND, &v1::Audit::outcome),
      std::ranges::count(run_->recording().program().tensors(), ORIGIN_COMPUTED, &Tensor::origin));
  EXPECT_EQ(judgement.losses().at(0), run_->Loss());
}

TEST_F(JudgeTest, ATensorChangedLaterBlamesNeitherItsProducerNorItsConsumers) {
  const TensorKey key = {"max", v1::PHASE_FORWARD, "output"};
  Overwrite(key, 1234);
  EXPECT_THAT(Findings(), ElementsAre(std::pair(v1::FINDING_KIND_CORRUPTED, key)));
}

TEST_F(JudgeTest, AnInputThatIsNotTheServersIsCorrupted) {
  const TensorKey key = {"conv", v1::PHASE_UNSPECIFIED, "weight"};
  Miscompute(key, 0.5);
  EXPECT_THAT(Findings(), ElementsAre(std::pair(v1::FINDING_KIND_CORRUPTED, key)));
}

TEST_F(JudgeTest, AWeightThatIsNotTheLastUpdateIsCorrupted) {
  EXPECT_THAT(Findings(0), IsEmpty());
  Overwrite({"conv", v1::PHASE_UPDATE, "bias"}, 0.5);
  ASSERT_OK(run_->Step(1));
  EXPECT_THAT(Findings(1),
              ElementsAre(std::pair(v1::FINDING_KIND_CORRUPTED,
                                    TensorKey("conv", v1::PHASE_UNSPECIFIED, "bias"))));
}

TEST_F(JudgeTest, ANanIsBlamedOnTheOperationThatMadeIt) {
  const TensorKey key = {"norm", v1::PHASE_FORWARD, "output"};
  Miscompute(key, NAN);
  EXPECT_THAT(Findings(), ElementsAre(std::pair(v1::FINDING_KIND_NON_FINITE, key)));
}

TEST(TaskPool, RunsEachTaskOnceWithinTheBudget) {
  std::atomic<int64_t> in_flight = 0, runs = 0, excesses = 0;
  std::vector<Task> tasks;
  for (int64_t i = 0; i < 200; ++i) {
    const int64_t bytes = kJudgeMemoryBudget / 8 * (i % 10);
    tasks.push_back({bytes, [&, bytes] {
                       if ((in_flight += bytes) > std::max(bytes, kJudgeMemoryBudget)) ++excesses;
                       usleep(200);
                       in_flight -= bytes;
                       ++runs;
                     }});
  }
  int64_t reported = 0;
  RunTasks(tasks, [&](int64_t done, int64_t /*total*/) { reported = done; });
  EXPECT_EQ(std::tuple(runs.load(), reported, excesses.load()), std::tuple(200, 200, 0));
}

}  // namespace
}  // namespace zooparity
