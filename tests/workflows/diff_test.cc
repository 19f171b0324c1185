#include "server/workflows/diff/diff.h"

#include <gmock/gmock.h>

#include "server/reports/text/diff_text.h"
#include "tests/workflows/fakes.h"

namespace zooparity {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

TEST(Diff, PairsSidesByNameAndFindsWhatChanged) {
  v1::Report before = Healthy(), after = Faulty(v1::FINDING_KIND_WRONG);
  for (v1::Report* report : {&before, &after}) {
    for (v1::Audit& audit : *report->mutable_audits()) audit.set_fingerprint(7);
  }
  before.mutable_sides()->SwapElements(0, 1);
  after.mutable_comparison()->set_batch(4);
  after.mutable_audits(1)->set_fingerprint(8);
  after.mutable_audits(1)->set_implementation("winograd");

  const v1::RunDiff diff = DiffOf(before, after);
  ASSERT_EQ(diff.request_size(), 1);
  EXPECT_EQ(diff.request(0).ShortDebugString(), R"(name: "batch" before: "-" after: "4")");
  ASSERT_EQ(diff.sides_size(), 2);
  EXPECT_EQ(diff.sides(0).before().backend(), "onednn");
  EXPECT_EQ(diff.sides(0).bits(), "the same in all 1 results");
  EXPECT_THAT(diff.sides(1).bits(), HasSubstr("first differ in step 0, conv, forward"));
  EXPECT_EQ(diff.sides(1).findings(0).after(), "wrong");
  EXPECT_THAT(DescribeDiff(diff), ContainsRegex("jit:avx2 +-> +winograd +in conv"));
}

}  // namespace
}  // namespace zooparity
