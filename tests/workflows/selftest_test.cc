#include "server/workflows/selftest/selftest.h"

#include <gmock/gmock.h>

#include "server/reports/text/selftest_text.h"
#include "server/workflows/selftest/stream_check.h"
#include "tests/support/status_matchers.h"
#include "tests/workflows/fakes.h"

namespace zooparity {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// Finds every planted fault, but for the kind `missed`.
FakeRunner Finding(const std::string& missed) {
  return FakeRunner([missed](const v1::Comparison& request) {
    const std::string fault = request.inject().empty() ? "" : request.inject(0);
    const std::string kind = fault.substr(0, fault.find(':'));
    v1::Report report = kind.empty() || kind == missed ? Healthy() : Faulty(v1::FINDING_KIND_WRONG);
    *report.mutable_comparison() = request;
    if (kind.empty()) return report;
    v1::Injection& planted = *report.add_injections();
    planted.set_kind(kind);
    planted.set_side(1);
    planted.set_layer("conv");
    return report;
  });
}

absl::StatusOr<SelfTestResult> TestOneSide(FakeRunner runner, std::string& shown) {
  v1::Comparison request;
  request.add_backends("onednn");
  return SelfTest(runner, request,
                  {.draw = [](const auto&) { return v1::DrawRandomStreamsResponse(); },
                   .on_healthy = [](const auto&) {},
                   .on_side = [&](const auto& side) { shown += DescribeSelfTest(side); }});
}

TEST(SelfTest, PassesOnlyIfNoFaultIsMissed) {
  std::string shown;
  ASSERT_OK_AND_ASSIGN(const SelfTestResult all, TestOneSide(Finding("none"), shown));
  EXPECT_EQ(all.report->verdict(), v1::VERDICT_PASS);
  ASSERT_EQ(all.report->sides_size(), 1);
  const int kinds = all.report->sides(0).faults_size();

  ASSERT_OK_AND_ASSIGN(const SelfTestResult most, TestOneSide(Finding("overrun"), shown));
  EXPECT_EQ(most.report->verdict(), v1::VERDICT_FAIL);
  EXPECT_THAT(most.report->reason(), HasSubstr(absl::StrCat(kinds - 1, " of ", kinds)));
  EXPECT_THAT(shown, ContainsRegex("overrun +conv +input +MISSED"));
}

TEST(SelfTest, PlantsNothingOnASideThatFailsByItself) {
  std::string shown;
  const FakeRunner broken([](const auto&) { return Faulty(v1::FINDING_KIND_WRONG); });
  ASSERT_OK_AND_ASSIGN(const SelfTestResult result, TestOneSide(broken, shown));
  EXPECT_FALSE(result.report.has_value());
  EXPECT_EQ(result.healthy.report->verdict(), v1::VERDICT_FAIL);
  EXPECT_EQ(shown, "");
}

// Each is a device, a seed and a fingerprint.
absl::StatusOr<std::string> Checked(const std::vector<std::array<int, 3>>& draws) {
  v1::DrawRandomStreamsResponse response;
  for (const auto& [device, seed, fingerprint] : draws) {
    auto& draw = *response.add_draws();
    draw.set_generator("Philox");
    draw.set_device(device);
    draw.set_seed(seed);
    draw.set_fingerprint(fingerprint);
  }
  return CheckStreams(response);
}

TEST(CheckStreams, WantsOneStreamForEachSeed) {
  EXPECT_THAT(Checked({{0, 1, 7}, {1, 1, 7}, {0, 2, 8}}).value(), HasSubstr("3 draws on 2 GPUs"));
  EXPECT_THAT(Checked({{0, 1, 7}, {1, 1, 9}}).status().ToString(),
              HasSubstr("two streams for seed 1, on GPU 0 and on GPU 1"));
  EXPECT_THAT(Checked({{0, 1, 7}, {0, 2, 7}}).status().ToString(),
              HasSubstr("one stream for the seeds 1 and 2"));
}

}  // namespace
}  // namespace zooparity
