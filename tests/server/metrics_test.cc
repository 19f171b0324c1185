#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "server/metrics/latest_runs.h"

namespace zooparity {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr Metric kSummary = {"summary", "One for each run."};
constexpr Metric kLayer = {"layer", "One for each layer."};

void Add(LatestRuns& runs, const std::string& suite, const std::string& model, int layers) {
  SideGauges gauges{.labels = {{"suite", suite}, {"model", model}}};
  gauges.summary.Add(kSummary, {{"model", model}}, 1);
  for (int layer = 0; layer < layers; ++layer)
    gauges.layers.Add(kLayer, {{"model", model}, {"layer", absl::StrCat(layer)}}, 1);
  runs.Add(std::move(gauges), LatestRuns::Time());
}

std::string TextOf(const LatestRuns& runs) {
  std::vector<const Exposition*> parts;
  runs.AppendTo(parts);
  return Exposition::Join(parts);
}

TEST(LatestRuns, TheLargestSuiteLosesTheLayersOfItsOldestRun) {
  LatestRuns runs(30);
  Add(runs, "small", "s", 5);
  for (const char* model : {"a", "b", "c"}) Add(runs, "large", model, 10);
  EXPECT_EQ(runs.series(), 29);
  EXPECT_EQ(runs.dropped_series(), 10);
  EXPECT_THAT(TextOf(runs),
              AllOf(HasSubstr(R"(layer{model="s")"), HasSubstr(R"(summary{model="a")"),
                    Not(HasSubstr(R"(layer{model="a")"))));
}

TEST(LatestRuns, AModelThatCannotFitCostsNoOtherItsLayers) {
  LatestRuns runs(30);
  Add(runs, "", "small", 5);
  Add(runs, "", "huge", 100);
  EXPECT_EQ(runs.series(), 7);
}

TEST(LatestRuns, HoldsItsLimitUnderAnyNumberOfNamesAndEmptiesInTime) {
  LatestRuns runs(30);
  for (int model = 0; model < 100; ++model) Add(runs, "", absl::StrCat(model), 3);
  runs.Expire(LatestRuns::Time() + LatestRuns::kLifetime);
  EXPECT_EQ(runs.series(), 30);
  EXPECT_THAT(TextOf(runs), HasSubstr(R"(summary{model="99"})"));
  runs.Expire(LatestRuns::Time() + LatestRuns::kLifetime + std::chrono::seconds(1));
  EXPECT_EQ(runs.series(), 0);
}

TEST(Exposition, CutsLongNamesBetweenCharactersAndKeepsThemApart) {
  const auto line_for = [](const std::string& name) {
    Exposition page;
    page.Add(kLayer, {{"layer", name}}, 1);
    return Exposition::Join({&page});
  };
  std::string name;
  for (int i = 0; i < 1000; ++i) name += "\xE5\xB1\x82";
  EXPECT_TRUE(IsUtf8(line_for(name)));
  EXPECT_LT(line_for(name).size(), 350);
  EXPECT_NE(line_for(name + "a"), line_for(name + "b"));
}

}  // namespace

}  // namespace zooparity
