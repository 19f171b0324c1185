#include "judge/executors/cpu/shared_sums.h"

#include <gtest/gtest.h>

#include <array>

#include "core/recording/layout.h"

namespace zooparity::audit {
namespace {

class SharedSumsTest : public testing::Test {
 protected:
  Recorded View(const Shape& shape, const Layout& layout, int first = 0) const {
    return {DATA_TYPE_F32, shape, layout, reinterpret_cast<const std::byte*>(&memory_[first])};
  }

  // Which of the computations so far gave the answer.
  double Source(const Recorded& operand, const Shape& kept = {1, 2}, SumOf terms = SumOf::kElements,
                v1::Precision precision = v1::PRECISION_FP32) {
    const auto compute = [this] { return SharedSums::Sums{{++computations_, 0}}; };
    return shared_.Get(terms, {operand}, Nchw(kept), Rounding::Of(precision), compute)[0].exact;
  }

  const Shape shape_ = {2, 2, 2};
  std::array<float, 9> memory_{};
  SharedSums shared_;
  double computations_ = 0;
};

TEST_F(SharedSumsTest, ServeEachViewOfTheSameElements) {
  EXPECT_EQ(Source(View(shape_, RowMajor(shape_))), 1);
  EXPECT_EQ(Source(View({2, 2, 2, 1}, RowMajor({2, 2, 2, 1}))), 1);
}

TEST_F(SharedSumsTest, KeepOtherSumsApart) {
  const Recorded x = View(shape_, RowMajor(shape_));
  EXPECT_EQ(Source(x), 1);
  EXPECT_EQ(Source(View(shape_, RowMajor(shape_), /*first=*/1)), 2);
  EXPECT_EQ(Source(x.Permuted({0, 2, 1, 3})), 3);
  EXPECT_EQ(Source(x, {2, 1}), 4);
  EXPECT_EQ(Source(x, {1, 2}, SumOf::kSquaredDeviations), 5);
  EXPECT_EQ(Source(x, {1, 2}, SumOf::kElements, v1::PRECISION_FP64), 6);
}

// Another copy may come to lie at its address.
TEST_F(SharedSumsTest, KeepNothingOfACopy) {
  const Recorded copy(Nchw(shape_), Values(8));
  EXPECT_EQ(Source(copy), 1);
  EXPECT_EQ(Source(copy), 2);
}

}  // namespace
}  // namespace zooparity::audit
