#include "server/reports/text/run/profile_text.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "server/reports/common/table.h"

namespace zooparity {
namespace {

constexpr size_t kMostLayers = 5;
constexpr int kMostSteps = 10;
// Stages that take less than this share of the run's time are shown as one.
constexpr double kLeastShare = 0.005;
// Two runs of the same kernel seldom differ by both of these.
constexpr double kLeastSlowdown = 1.5;
constexpr double kLeastLostSeconds = 1e-3;

std::string Stages(const v1::Timings& timings) {
  std::vector stages(timings.stages().begin(), timings.stages().end());
  std::ranges::stable_sort(stages, std::greater(), &v1::Timings::Stage::seconds);
  std::vector<Row> rows;
  double rest = timings.total_seconds();
  const auto add = [&](const std::string& name, double seconds) {
    rows.push_back({absl::StrFormat("%3.0f%%", 100 * seconds / timings.total_seconds()),
                    absl::StrFormat("%11s", Milliseconds(seconds)), name});
  };
  for (const v1::Timings::Stage& stage : stages) {
    if (stage.seconds() < kLeastShare * timings.total_seconds()) break;
    add(stage.name(), stage.seconds());
    rest -= stage.seconds();
  }
  add("the rest", std::max(rest, 0.0));
  return "\nWhere the time went:\n" + Tabulate(rows);
}

std::string Steps(const v1::Report& report) {
  const v1::Timings& timings = report.timings();
  std::vector<std::string> steps;
  for (int step = 0; step < std::min(timings.step_seconds_size(), kMostSteps); ++step)
    steps.push_back(Milliseconds(timings.step_seconds(step)));
  if (timings.step_seconds_size() > kMostSteps) steps.emplace_back("...");
  std::vector<Row> rows = {{"each step, judged", absl::StrJoin(steps, ", ")}};
  if (timings.repeated_step_seconds() > 0)
    rows.push_back({"a repeated step", Milliseconds(timings.repeated_step_seconds())});
  for (int side = 0; side < report.sides_size(); ++side) {
    if (const double seconds = report.sides(side).bare_step_seconds(); seconds > 0)
      rows.push_back({absl::StrCat("a bare step of side ", side), Milliseconds(seconds)});
  }
  return steps.empty() ? "" : "\n" + Tabulate(rows);
}

std::string SlowestLayers(const v1::Report& report) {
  std::vector<Row> rows = {{"side", "layer", "op", "phase", "time"}};
  for (int side = 0; side < report.sides_size(); ++side) {
    const auto& all = report.sides(side).layer_times();
    std::vector<v1::LayerTime> slowest(std::min<size_t>(all.size(), kMostLayers));
    std::ranges::partial_sort_copy(all, slowest, std::greater(), &v1::LayerTime::seconds,
                                   &v1::LayerTime::seconds);
    for (const v1::LayerTime& time : slowest)
      rows.push_back({absl::StrCat(side), time.layer(), time.op(), Name(time.phase()),
                      Milliseconds(time.seconds())});
  }
  return rows.size() == 1 ? "" : "\nThe slowest layers:\n" + Tabulate(rows);
}

}  // namespace

std::string Milliseconds(double seconds) { return absl::StrFormat("%.1f ms", 1000 * seconds); }

std::string DescribeProfile(const v1::Report& report) {
  if (!report.comparison().profile()) return "";
  return Stages(report.timings()) + Steps(report) + SlowestLayers(report);
}

std::string DescribeSlowdowns(const v1::Side& before, const v1::Side& after) {
  const auto key = [](const v1::LayerTime& time) {
    return std::tuple(time.layer(), time.op(), time.phase());
  };
  std::map<decltype(key(v1::LayerTime())), double> earlier;
  for (const v1::LayerTime& time : before.layer_times()) earlier[key(time)] = time.seconds();
  std::multimap<double, Row, std::greater<>> by_loss;
  for (const v1::LayerTime& time : after.layer_times()) {
    if (!earlier.contains(key(time))) continue;
    const double old = earlier[key(time)], lost = time.seconds() - old;
    if (time.seconds() < kLeastSlowdown * old || lost < kLeastLostSeconds) continue;
    by_loss.emplace(lost, Row{time.layer(), Name(time.phase()), Milliseconds(old), "->",
                              Milliseconds(time.seconds())});
  }
  std::vector<Row> rows;
  for (const auto& [lost, row] : by_loss) {
    if (rows.size() < kMostLayers) rows.push_back(row);
  }
  return rows.empty() ? "" : Tabulate(rows, "    ");
}

}  // namespace zooparity
