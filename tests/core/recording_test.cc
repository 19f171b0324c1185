#include "core/recording/recording.h"

#include <omp.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <numeric>

#include "backends/worker/guarded_memory.h"
#include "backends/worker/host_device.h"
#include "backends/worker/stress.h"
#include "core/recording/fingerprint.h"
#include "core/recording/layout.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;

// Reads a buffer whose every element is its own offset.
Values OffsetsOf(const Shape& shape, const Layout& layout) {
  std::vector<float> buffer(layout.capacity());
  std::iota(buffer.begin(), buffer.end(), 0.0F);
  return TensorView(DATA_TYPE_F32, shape, layout, reinterpret_cast<std::byte*>(buffer.data()))
      .Read();
}

Layout Blocked(const std::vector<int64_t>& strides, const std::vector<std::pair<int, int>>& blocks,
               int64_t capacity) {
  Layout layout;
  layout.mutable_strides()->Assign(strides.begin(), strides.end());
  for (const auto& [axis, size] : blocks) {
    layout.add_blocks()->set_axis(axis);
    layout.mutable_blocks()->rbegin()->set_size(size);
  }
  layout.set_capacity(capacity);
  return layout;
}

TEST(TensorView, ReadsChannelsLast) {
  const Shape shape = {2, 3, 1, 2};
  EXPECT_THAT(OffsetsOf(shape, ChannelsLast(shape)),
              ElementsAre(0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11));
}

TEST(TensorView, SkipsThePaddingOfABlock) {
  // nChw2c, with three channels in two blocks.
  EXPECT_THAT(OffsetsOf({1, 3, 1, 2}, Blocked({8, 4, 4, 2}, {{1, 2}}, 8)),
              ElementsAre(0, 2, 1, 3, 4, 6));
}

TEST(TensorView, ReadsTwoBlocksOfOneAxis) {
  // OI2i2o2i.
  EXPECT_THAT(OffsetsOf({2, 4}, Blocked({8, 8}, {{1, 2}, {0, 2}, {1, 2}}, 8)),
              ElementsAre(0, 1, 4, 5, 2, 3, 6, 7));
}

TEST(Layout, IgnoresTheStrideOfAnAxisOfLengthOne) {
  EXPECT_TRUE(SameLayout({2, 5, 1, 1}, RowMajor({2, 5, 1, 1}), ChannelsLast({2, 5, 1, 1})));
  EXPECT_FALSE(SameLayout({2, 5, 1, 2}, RowMajor({2, 5, 1, 2}), ChannelsLast({2, 5, 1, 2})));
}

TEST(Layout, IsNamedAndResizedWithItsBlocks) {
  const Layout blocked = Blocked({16, 8, 4, 2}, {{1, 2}}, 32);
  EXPECT_EQ(LayoutName({2, 3, 2, 2}, blocked), "nChw2c");
  EXPECT_EQ(LayoutName({2, 3, 2, 2}, ChannelsLast({2, 3, 2, 2}), "abcd"), "acdb");
  EXPECT_EQ(LayoutLike(blocked, {1, 3, 1, 2}).DebugString(),
            Blocked({8, 4, 4, 2}, {{1, 2}}, 8).DebugString());
}

TEST(GuardedMemory, PoisonsItsBufferAndCountsStrayBytesOnEachSide) {
  HostDevice device(/*strict=*/false);
  ASSERT_OK_AND_ASSIGN(const GuardedMemory memory, GuardedMemory::Allocate(device, 1000));
  const GuardedBuffer buffer = memory.Place(3 * sizeof(float));
  Overrun overrun{};
  ASSERT_OK(device.FillAll(buffer.Zones(&overrun)));
  ASSERT_OK(device.FillAll({{buffer.Poison()}}));
  auto* const values = reinterpret_cast<float*>(buffer.data);
  EXPECT_TRUE(std::isnan(values[0]) && std::isnan(values[2]));
  values[0] = values[2] = values[-1] = 0;
  values[3] += 1;
  values[1000] += 1;
  ASSERT_OK(device.AddMismatches(buffer.Zones(&overrun)));
  EXPECT_EQ(std::tuple(overrun.before, overrun.behind), std::tuple(4, 8));
}

TEST(HostDevice, FillsEachByteOfItsPatchesAndNoOther) {
  HostDevice device(/*strict=*/false);
  // The second is too large for the caches.
  for (const size_t bytes : {300'007, 70'000'003}) {
    std::vector<std::byte> memory(2 * bytes + 100);
    std::byte *const aligned = memory.data() + 16, *const odd = aligned + bytes + 2;
    ASSERT_OK(device.FillAll({{{aligned, bytes, 7}, {odd, bytes, 9}}}));
    EXPECT_TRUE(IsFilledWith(aligned, bytes, 7) && IsFilledWith(odd, bytes, 9));
    EXPECT_TRUE(IsFilledWith(memory.data(), 16, 0) && IsFilledWith(odd - 2, 2, 0) &&
                IsFilledWith(odd + bytes, 82, 0));
  }
}

TEST(GuardedMemoryDeathTest, WhenStrictTrapsAReadRightBehindABufferOfAnySize) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  HostDevice device(/*strict=*/true);
  ASSERT_OK_AND_ASSIGN(const GuardedMemory memory, GuardedMemory::Allocate(device, 10'000));
  for (const size_t bytes : {16, 4112, 10'000}) {
    const volatile std::byte* const data = memory.Place(bytes).data;
    const auto read = [&](size_t at) { return std::byte{data[at]}; };
    read(bytes - 1);
    EXPECT_EXIT(read(bytes), testing::KilledBySignal(SIGSEGV), "");
  }
}

TEST(Stress, CompetesForTheDeviceFromOtherThreads) {
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  HostDevice device(/*strict=*/false);
  const auto alone = threads();
  const Stress stress(device);
  EXPECT_GT(threads(), alone);
}

uint64_t FingerprintOf(const std::vector<uint32_t>& words) {
  return Fingerprint(reinterpret_cast<const std::byte*>(words.data()),
                     words.size() * sizeof(uint32_t));
}

TEST(Fingerprint, SeesOneBitAndOneExchangeWithAnyThreadCount) {
  std::vector<uint32_t> words(200'001);
  std::iota(words.begin(), words.end(), 7);
  uint64_t expected = 0;
  for (size_t i = 0; i < words.size(); ++i) expected += FingerprintTerm(i, words[i]);
  for (const int threads : {1, 3}) {
    omp_set_num_threads(threads);
    EXPECT_EQ(FingerprintOf(words), expected);
  }
  words.back() ^= 1U << 31;
  EXPECT_NE(FingerprintOf(words), expected);
  words.back() ^= 1U << 31;
  std::swap(words[5], words[6]);
  EXPECT_NE(FingerprintOf(words), expected);
}

TEST(SharedMemory, CannotBeShrunkOrMappedBeyondItsEnd) {
  ASSERT_OK_AND_ASSIGN(const Descriptor memory, CreateSharedMemory("test", 8192));
  EXPECT_NE(ftruncate(memory.get(), 4096), 0);
  EXPECT_FALSE(Mapping::Create(memory.get(), 8193, Mapping::Access::kReadOnly).ok());
}

}  // namespace
}  // namespace zooparity
