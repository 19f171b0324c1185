#include <gmock/gmock.h>

#include "server/workflows/shrink/shrink.h"
#include "server/workflows/selftest/stream_check.h"
#include "server/reports/text/run/summary.h"
#include "tests/support/status_matchers.h"

namespace zooparity::cli {
namespace {

using testing::HasSubstr;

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
}  // namespace zooparity::cli
