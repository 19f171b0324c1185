#include "server/engine/plan/windows.h"

#include <gtest/gtest.h>

#include "server/engine/plan/memory.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

constexpr double kGibibyte = 1 << 30;

// Each side records between a quarter and a half of a GiB.
v1::Comparison LargeRequest() {
  v1::Comparison request;
  request.set_model("resnet18");
  request.set_batch(2);
  request.set_judge("gpu");
  for (const char* side : {"onednn", "onednn:layout=nhwc"}) request.add_backends(side);
  return request;
}

TEST(Windows, AStepStaysWholeOnlyOnAGpuThatHoldsIt) {
  ASSERT_OK_AND_ASSIGN(const Job job, PlanJob(LargeRequest(), TestPool().catalog()));
  ASSERT_NEAR(RecordingBytes(job.sides[0].program) / kGibibyte, 0.375, 0.125);
  EXPECT_TRUE(job.sides[0].schedule.segment_ends().empty());
  EXPECT_TRUE(SchedulesForGpu(job, 4 * kGibibyte).empty());
  const std::vector<Schedule> schedules = SchedulesForGpu(job, kGibibyte);
  ASSERT_EQ(schedules.size(), 2);
  EXPECT_GT(schedules[1].segment_ends_size(), 1);
}

TEST(Windows, ASmallGpuDoesNotOverruleARequest) {
  v1::Comparison whole = LargeRequest(), strict = LargeRequest();
  whole.set_window(0);
  strict.set_backends(1, "onednn:strict=on");
  for (const v1::Comparison& request : {whole, strict}) {
    ASSERT_OK_AND_ASSIGN(const Job job, PlanJob(request, TestPool().catalog()));
    EXPECT_TRUE(SchedulesForGpu(job, kGibibyte).empty());
  }
}

TEST(Windows, AResNetKeepsLittleMoreThanItsBackwardPassReads) {
  v1::Comparison request = LargeRequest();
  request.set_model("resnet50");
  request.set_batch(256);
  request.set_window(32);
  ASSERT_OK_AND_ASSIGN(const Job job, PlanJob(request, TestPool().catalog()));
  EXPECT_LT(NeededBytes(job), 64 * kGibibyte);
}

}  // namespace
}  // namespace zooparity
