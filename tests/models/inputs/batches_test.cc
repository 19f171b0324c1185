#include "models/inputs/batches.h"

#include <cmath>
#include <set>

#include "tests/models/inputs/fixtures.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAreArray;

struct Batch {
  explicit Batch(const BatchOptions& options)
      : side(options.image_size), images(options.batch * 3 * side * side), labels(options.batch) {}

  float At(int64_t image, int channel, int64_t x, int64_t y) const {
    return images[((image * 3 + channel) * side + y) * side + x];
  }

  // Undoes ImageNet's normalisation.
  int LevelAt(int64_t image, int channel, int64_t x, int64_t y) const {
    constexpr double kMean[] = {0.485, 0.456, 0.406};
    constexpr double kDeviation[] = {0.229, 0.224, 0.225};
    return std::lround((At(image, channel, x, y) * kDeviation[channel] + kMean[channel]) * 255);
  }

  int64_t side;
  std::vector<float> images;
  std::vector<int32_t> labels;
};

class BatchesTest : public testing::Test {
 protected:
  BatchSource SourceOf(const std::string& records) const {
    return {Dataset::Open(folder.Write("data.rec", records)).value(), options};
  }

  Batch Draw(const BatchSource& source, int64_t step) const {
    Batch batch(options);
    EXPECT_EQ(source.Fill(step, batch.images, batch.labels), absl::OkStatus());
    return batch;
  }

  // Record i has the label i, and i as its blue.
  static std::string NumberedRecords(int count) {
    std::string records;
    for (int i = 0; i < count; ++i) {
      records += WholeRecord({static_cast<float>(i)}, CoordinatePng({16, 16}, i));
    }
    return records;
  }

  ScratchFolder folder;
  // Resizes the short edge to 16.
  BatchOptions options = {
      .seed = 1, .batch = 1, .image_size = 14, .classes = 100, .sampling = Sampling::kTraining};
};

TEST_F(BatchesTest, MxnetTestTakesTheCentreAsItIs) {
  options.sampling = Sampling::kMxnetTest;
  const Batch batch = Draw(SourceOf(WholeRecord({3}, CoordinatePng({41, 21}, 99))), 0);
  EXPECT_EQ(batch.At(0, 0, 0, 5), 13);
  EXPECT_EQ(batch.At(0, 0, 13, 5), 26);
  EXPECT_EQ(batch.At(0, 1, 5, 0), 3);
  EXPECT_EQ(batch.At(0, 2, 5, 5), 99);
}

TEST_F(BatchesTest, MxnetTestEnlargesASmallImageInProportion) {
  options.sampling = Sampling::kMxnetTest;
  const Batch batch = Draw(SourceOf(WholeRecord({3}, CoordinatePng({21, 7}))), 0);
  EXPECT_EQ(batch.At(0, 0, 0, 0), 7);
  EXPECT_EQ(batch.At(0, 0, 13, 0), 13);
  EXPECT_EQ(batch.At(0, 1, 0, 0), 0);
  EXPECT_EQ(batch.At(0, 1, 0, 13), 6);
}

TEST_F(BatchesTest, MxnetTestWrapsRoundInFileOrder) {
  options.sampling = Sampling::kMxnetTest;
  options.batch = 4;
  EXPECT_THAT(Draw(SourceOf(NumberedRecords(5)), 1).labels, ElementsAre(4, 0, 1, 2));
}

TEST_F(BatchesTest, InferenceResizesCentresAndNormalises) {
  options.sampling = Sampling::kInference;
  // A third of the size is 32x16, whose pixel i is the original's 3i + 1. The crop starts at 9, 1.
  const Batch batch = Draw(SourceOf(WholeRecord({3}, CoordinatePng({96, 48}, 255))), 0);
  EXPECT_EQ(batch.LevelAt(0, 0, 0, 0), 28);
  EXPECT_EQ(batch.LevelAt(0, 0, 13, 0), 67);
  EXPECT_EQ(batch.LevelAt(0, 1, 0, 0), 4);
  EXPECT_FLOAT_EQ(batch.At(0, 2, 0, 0), 2.64f);
}

TEST_F(BatchesTest, TakesAMeanADeviationAndAShortEdge) {
  options.sampling = Sampling::kInference;
  options.short_edge = 48;
  options.mean = {0.2F, 0, 0};
  options.deviation = {0.5F, 1, 1};
  // It is not resized, so the crop starts at 41, 17.
  const Batch batch = Draw(SourceOf(WholeRecord({3}, CoordinatePng({96, 48}))), 0);
  EXPECT_FLOAT_EQ(batch.At(0, 0, 0, 0), (41.0F / 255 - 0.2F) / 0.5F);
  EXPECT_FLOAT_EQ(batch.At(0, 1, 0, 0), 17.0F / 255);
}

TEST_F(BatchesTest, AveragesTheWholeImageIntoAnyShape) {
  options.sampling = Sampling::kMxnetTest;
  options.short_edge = BatchOptions::kWholeImage;
  options.image_size = 1;
  options.image_width = 2;
  options.channels_last = true;
  options.classes = 0;
  const std::string record = WholeRecord({-0.5}, CoordinatePng({25, 7}, 200));
  std::vector<float> colour(6), gray(2);
  ASSERT_OK(SourceOf(record).Fill(0, colour, {}));
  // The middle column is shared: the means of red are 5.76 and 18.24.
  EXPECT_THAT(colour, ElementsAre(6, 3, 200, 18, 3, 200));
  options.is_gray = true;
  ASSERT_OK(SourceOf(record).Fill(0, gray, {}));
  EXPECT_THAT(gray, ElementsAre(26, 30));
}

TEST_F(BatchesTest, TrainingUsesEveryCropBothWaysRound) {
  options.batch = 400;
  const Batch batch = Draw(SourceOf(NumberedRecords(1)), 0);
  std::set<std::tuple<int, int, bool>> crops;
  for (int i = 0; i < options.batch; ++i) {
    const int first = batch.LevelAt(i, 0, 0, 0);
    const int last = batch.LevelAt(i, 0, 13, 0);
    ASSERT_EQ(std::abs(last - first), 13);
    ASSERT_EQ(batch.LevelAt(i, 1, 0, 13) - batch.LevelAt(i, 1, 0, 0), 13);
    crops.emplace(std::min(first, last), batch.LevelAt(i, 1, 0, 0), first > last);
  }
  EXPECT_EQ(crops.size(), 3u * 3 * 2);
}

TEST_F(BatchesTest, EachPassReadsEveryRecordInANewOrder) {
  options.batch = 20;
  const BatchSource source = SourceOf(NumberedRecords(20));
  const Batch first = Draw(source, 0);
  const Batch second = Draw(source, 1);
  EXPECT_EQ(std::set<int>(first.labels.begin(), first.labels.end()).size(), 20u);
  EXPECT_THAT(second.labels, UnorderedElementsAreArray(first.labels));
  EXPECT_NE(second.labels, first.labels);
  for (int i = 0; i < 20; ++i) EXPECT_EQ(first.LevelAt(i, 2, 0, 0), first.labels[i]);
  options.seed = 2;
  EXPECT_NE(Draw(SourceOf(NumberedRecords(20)), 0).labels, first.labels);
}

// If these change, no earlier run can be reproduced from its seed.
TEST_F(BatchesTest, AGeneratedBatchKeepsItsBitsForAnyThreadCount) {
  options.batch = 4;
  options.image_size = 48;
  // Made for another size, so that resizing is pinned too.
  const BatchSource source(Dataset::Generate(1, 10, 64, options.classes).value(), options);
  for (const int threads : {1, 3}) {
    const Batch batch = WithThreads(threads, [&] { return Draw(source, 2); });
    EXPECT_EQ(Digest(batch.images), 2263995823430210502u);
    EXPECT_THAT(batch.labels, ElementsAre(9, 37, 14, 91));
  }
}

TEST_F(BatchesTest, RefusesALabelThatIsNoClass) {
  const auto check = [&](float label) {
    return SourceOf(WholeRecord({label}, CoordinatePng({16, 16}))).Check(1);
  };
  ASSERT_OK(check(99));
  EXPECT_THAT(check(100),
              IsRefusedWith("data.rec: record at byte 0: the label 100 is out of range"));
  EXPECT_THAT(check(-1), IsRefusedWith("the label -1 is not a class number"));
  EXPECT_THAT(check(2.5), IsRefusedWith("the label 2.5 is not a class number"));
  EXPECT_THAT(check(NAN), IsRefusedWith("the label nan is not a class number"));
}

TEST_F(BatchesTest, ChecksJustTheRecordsThatWillBeRead) {
  options.batch = 2;
  const std::string cut = CoordinatePng({16, 16}).substr(0, 100);
  const BatchSource source = SourceOf(NumberedRecords(20) + WholeRecord({0}, cut));
  Batch batch(options);
  int64_t step = 0;
  while (step < 11 && source.Fill(step, batch.images, batch.labels).ok()) ++step;
  ASSERT_OK(source.Check(step));
  EXPECT_THAT(source.Check(step + 1), IsRefusedWith("the PNG image is truncated"));
  EXPECT_THAT(source.Check(INT64_MAX), IsRefusedWith("the PNG image is truncated"));
}

TEST_F(BatchesTest, RefusesAnImageThatWouldBeHugeOnceResized) {
  options.image_size = 224;
  const BatchSource source = SourceOf(WholeRecord({0}, CoordinatePng({5000, 1})));
  Batch batch(options);
  EXPECT_THAT(source.Check(1), IsRefusedWith("cannot resize the 5000x1 image"));
  EXPECT_THAT(source.Fill(0, batch.images, batch.labels), IsRefusedWith("over the limit"));
}

TEST_F(BatchesTest, DoesNotWritePastASmallBuffer) {
  Batch batch(options);
  batch.images.pop_back();
  EXPECT_TRUE(absl::IsInternal(SourceOf(NumberedRecords(1)).Fill(0, batch.images, batch.labels)));
}

}  // namespace
}  // namespace zooparity
