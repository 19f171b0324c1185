#include "server/workflows/shrink/shrink.h"

#include <gmock/gmock.h>

#include "server/reports/text/run/summary.h"
#include "tests/support/status_matchers.h"
#include "tests/workflows/fakes.h"

namespace zooparity {
namespace {

std::string Shrunk(bool (*fails)(const v1::Sizes&)) {
  v1::Sizes sizes;
  sizes.set_batch(10);
  sizes.set_channels(100);
  return Describe(Shrink(sizes, fails).value());
}

TEST(Shrink, FindsAThreshold) {
  EXPECT_EQ(Shrunk([](const v1::Sizes& s) { return s.batch() >= 3 && s.channels() >= 37; }),
            "batch 3, channels 37");
}

TEST(Shrink, FindsAWholeBlockThatBisectionWouldMiss) {
  EXPECT_EQ(Shrunk([](const v1::Sizes& s) { return s.channels() % 4 == 0; }),
            "batch 1, channels 4");
}

TEST(Shrink, ComesBackToALengthThatAnotherHeldUp) {
  EXPECT_EQ(Shrunk([](const v1::Sizes& s) { return 10 * s.batch() >= s.channels(); }),
            "batch 1, channels 1");
}

TEST(ShrinkReplay, KeepsToTheSameFindingAndPassesOverCutsThatAreRefused) {
  FakeRunner runner([](const v1::Comparison& request) -> absl::StatusOr<v1::Report> {
    const int64_t channels = request.cut().channels();
    if (channels % 2 != 0) return absl::InvalidArgumentError("the groups do not divide it");
    v1::Report report = Faulty(v1::FINDING_KIND_WRONG);
    *report.mutable_comparison() = request;
    report.set_run_id(std::to_string(channels));
    // Smaller cuts fail too, but in another operation.
    report.mutable_findings(0)->set_operation(channels >= 8 ? 1 : 0);
    return report;
  });
  v1::Comparison request;
  request.mutable_cut()->set_channels(64);
  ASSERT_OK_AND_ASSIGN(const v1::Shrunk shrunk,
                       ShrinkReplay(runner, *runner.Run(request, "").report));
  EXPECT_EQ(Describe(shrunk.before()) + " to " + Describe(shrunk.after()),
            "channels 64 to channels 8");
  EXPECT_EQ(shrunk.run_id(), "8");
  // Those of 2, 4, 8 and 6 channels.
  EXPECT_EQ(shrunk.runs(), 4);
}

}  // namespace
}  // namespace zooparity
