#include "server/web/pages/onset.h"

#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

// "last_good..first..end", with "-" for none; then the blind and the earlier runs.
std::string Describe(const std::optional<Onset>& onset) {
  if (!onset) return "none";
  const auto index = [](std::optional<int> run) { return run ? absl::StrCat(*run) : "-"; };
  return absl::StrCat(index(onset->last_good), "..", onset->first, "..", index(onset->end), " ",
                      onset->blind_runs, " ", onset->earlier_runs);
}

// A letter for each run: passed, tolerated, over budget, failed or no verdict.
std::string OfGate(const std::string& letters, v1::Gate gate = v1::GATE_FAILED) {
  std::vector<v1::Run> history;
  for (const char letter : letters) {
    history.emplace_back().set_gate(
        static_cast<v1::Gate>(v1::GATE_PASSED + std::string("ptofn").find(letter)));
  }
  return Describe(OnsetOfGate(history, gate, [](const auto&, const auto&) { return false; }));
}

std::string OfDrift(const std::vector<std::optional<double>>& values) {
  return Describe(OnsetOfDrift(values, {"figure", /*factor=*/4, /*floor=*/5}));
}

TEST(Onset, IsTheFirstRunOfTheLatestStretchOfFailures) {
  EXPECT_EQ(OfGate(""), "none");
  EXPECT_EQ(OfGate("ptno"), "none");
  EXPECT_EQ(OfGate("ppfff"), "1..2..- 0 0");
  EXPECT_EQ(OfGate("ttff"), "1..2..- 0 0");
  EXPECT_EQ(OfGate("pffpp"), "0..1..3 0 0");
  EXPECT_EQ(OfGate("fpfpff"), "3..4..- 0 2");
  EXPECT_EQ(OfGate("nff"), "-..1..- 0 0");
}

TEST(Onset, CountsAToleratedFaultOnlyIfTheFailureIsThatFaultAndNoLarger) {
  const Faults known = {{"known", {.relative_error = 0.1}}};
  EXPECT_TRUE(SharesFault({{"known", {0.1, false}}}, known));
  EXPECT_FALSE(SharesFault({{"known", {0.2, false}}}, known));
  EXPECT_FALSE(SharesFault({{"known", {0.1, true}}, {"new", {0.1, false}}}, known));
}

TEST(Onset, PassesOverRunsThatCouldNotHaveShownIt) {
  EXPECT_EQ(OfGate("pnnfnfn"), "0..3..- 2 0");
  EXPECT_EQ(OfGate("poff"), "1..2..- 0 0");
  EXPECT_EQ(OfGate("pfofof", v1::GATE_OVER_BUDGET), "0..2..- 1 0");
}

TEST(Onset, OfDriftNeedsBothGrowthAndSize) {
  EXPECT_EQ(OfDrift({}), "none");
  EXPECT_EQ(OfDrift({100}), "none");
  EXPECT_EQ(OfDrift({0.1, 0.1, 4}), "none");
  EXPECT_EQ(OfDrift({10, 10, 39}), "none");
  EXPECT_EQ(OfDrift({10, 10, 41, 50, 45}), "1..2..- 0 0");
  EXPECT_EQ(OfDrift({0, 0, 6}), "1..2..- 0 0");
}

TEST(Onset, OfDriftIsNeitherNoiseNorASpikeThatHasPassed) {
  EXPECT_EQ(OfDrift({30, 1, 2, 30, 1, 40}), "none");
  EXPECT_EQ(OfDrift({1, 1, 100, 1}), "none");
  EXPECT_EQ(OfDrift({1, 1, std::nullopt, NAN, 100, std::nullopt}), "1..4..- 2 0");
}

TEST(Onset, OfDriftFindsASlowClimb) { EXPECT_EQ(OfDrift({2, 4, 8, 16, 32}), "3..4..- 0 0"); }

}  // namespace
}  // namespace zooparity
