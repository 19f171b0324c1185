#include "core/recording/schedule.h"

#include <algorithm>
#include <set>

#include "core/program/excerpt.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

// Runs the windows on paper. A window claims the slots of its outputs at its start, as poison does,
// and then each tensor that it needs must still have its own.
void ExpectNothingIsLost(const Program& program, const Schedule& schedule, bool shifted) {
  std::vector<int64_t> sizes;
  sizes.reserve(program.tensors_size());
  for (const Tensor& tensor : program.tensors()) sizes.push_back(ElementCount(ShapeOf(tensor)));
  const Slots slots = AssignSlots(program, schedule, sizes);
  std::vector<TensorId> owners(slots.bytes, -1);
  const auto slot = [&](TensorId id) {
    return std::span(owners).subspan(slots.offsets[id], sizes[id]);
  };
  const auto expect_intact = [&](TensorId id) {
    EXPECT_EQ(std::ranges::count(slot(id), id), sizes[id]) << program.tensors(id).DebugString();
  };
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    if (program.tensors(id).origin() != ORIGIN_COMPUTED) std::ranges::fill(slot(id), id);
  }
  int first = 0;
  for (const int end : WindowEnds(program, schedule, shifted)) {
    for (int index = first; index < end; ++index) {
      for (const TensorId id : program.operations(index).outputs()) std::ranges::fill(slot(id), id);
    }
    for (; first < end; ++first)
      std::ranges::for_each(ExcerptOf(program, first).tensors, expect_intact);
  }
  EXPECT_EQ(first, program.operations_size());
  expect_intact(program.loss());
  for (const Carry& carry : program.carries()) expect_intact(carry.updated());
  EXPECT_LT(slots.bytes, AssignSlots(program, {}, sizes).bytes);
}

TEST(Schedule, SharesMemoryAndKeepsWhatEitherSetOfWindowsNeeds) {
  for (const Graph& graph : {GraphOfEveryKind(), GraphOfOtherKinds(), GraphOfFusions()}) {
    ASSERT_OK_AND_ASSIGN(
        const Job job, TestJob(graph, TestRequest({"reference", "reference:fuse=on,dtype=bf16"})));
    const std::vector programs = {&job.sides[0].program, &job.sides[1].program};
    for (const int length : {1, 2, 5}) {
      const std::vector<Schedule> schedules = ScheduleSides(programs, length);
      EXPECT_EQ(schedules[0].segment_ends_size(), schedules[1].segment_ends_size());
      for (const bool shifted : {false, true}) {
        ExpectNothingIsLost(*programs[0], schedules[0], shifted);
        ExpectNothingIsLost(*programs[1], schedules[1], shifted);
      }
    }
  }
}

TEST(Schedule, HasNoBorderThatBothSetsOfWindowsShare) {
  ASSERT_OK_AND_ASSIGN(const Job job, TestJob(GraphOfEveryKind(), TestRequest({"reference"})));
  const Program& program = job.sides[0].program;
  const Schedule schedule = ScheduleSides(std::vector{&program}, 3).front();
  std::multiset<int> borders;
  for (const bool shifted : {false, true}) {
    const std::vector<int> ends = WindowEnds(program, schedule, shifted);
    borders.insert(ends.begin(), ends.end() - 1);
  }
  ASSERT_GT(borders.size(), 4);
  EXPECT_EQ(std::ranges::adjacent_find(borders), borders.end());
}

}  // namespace
}  // namespace zooparity
