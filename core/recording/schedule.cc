#include "core/recording/schedule.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "core/program/excerpt.h"
#include "core/program/formats.h"
#include "core/program/shape.h"

namespace zooparity {
namespace {

// The segment that computes each tensor.
using Arrivals = std::map<TensorKey, int>;

// By operation.
std::vector<int> SegmentsLike(const Arrivals& baseline, const Program& program) {
  std::vector<int> segments(program.operations_size());
  for (int index = 1; index < program.operations_size(); ++index) {
    segments[index] = segments[index - 1];
    for (const TensorId id : program.operations(index).outputs()) {
      if (const auto match = baseline.find(KeyOf(program.tensors(id))); match != baseline.end())
        segments[index] = std::max(segments[index], match->second);
    }
  }
  return segments;
}

// A tensor is compared once both sides have it, so the later side counts.
void AddArrivals(const Program& program, const std::vector<int>& segments, Arrivals& arrivals) {
  for (int index = 0; index < program.operations_size(); ++index) {
    for (const TensorId id : program.operations(index).outputs()) {
      int& arrival = arrivals[KeyOf(program.tensors(id))];
      arrival = std::max(arrival, segments[index]);
    }
  }
}

// What is read when the step has ended: for the report, or by the next step.
std::vector<TensorId> ResultsOfStep(const Program& program) {
  std::vector<TensorId> results;
  if (program.has_loss()) results.push_back(program.loss());
  if (program.has_logits()) results.push_back(program.logits());
  for (const ModelOutput& output : program.outputs()) results.push_back(output.tensor());
  for (const Carry& carry : program.carries()) results.push_back(carry.updated());
  for (const Operation& operation : program.operations()) {
    if (operation.opcode() != CROSS_ENTROPY) continue;
    results.insert(results.end(), {operation.inputs(1), operation.outputs(0)});
  }
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    const Tensor& tensor = program.tensors(id);
    if (tensor.origin() != ORIGIN_COMPUTED || tensor.phase() == v1::PHASE_BACKWARD_WEIGHTS)
      results.push_back(id);
  }
  return results;
}

// Keeping these can nearly double a step's memory, so it is not done for a reproducer that is too
// large to be saved.
bool NeedsOperandsOfForward(const Program& program, int index) {
  if (!ReadsItsForward(program, program.operations(index))) return false;
  double bytes = 0;
  for (const TensorId id : ExcerptOf(program, index).tensors) {
    const Tensor& tensor = program.tensors(id);
    bytes += static_cast<double>(ElementCount(ShapeOf(tensor))) * SizeOf(tensor.type());
  }
  return bytes <= kMostExcerptBytes;
}

Schedule ScheduleOf(const Program& program, const std::vector<int>& segments, int count,
                    const Arrivals& arrivals) {
  Schedule schedule;
  for (int segment = 0; segment < count; ++segment) {
    schedule.add_segment_ends(
        static_cast<int>(std::ranges::upper_bound(segments, segment) - segments.begin()));
  }
  auto& last = *schedule.mutable_last_segments();
  const auto keep_operands = [&](const Operation& operation, int segment) {
    for (const auto* ids : {&operation.inputs(), &operation.outputs()}) {
      for (const TensorId id : *ids) last[id] = std::max(last[id], segment);
    }
  };
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    for (const TensorId id : operation.outputs())
      last[id] = arrivals.at(KeyOf(program.tensors(id)));
    keep_operands(operation, segments[index]);
    if (NeedsOperandsOfForward(program, index))
      keep_operands(program.operations(operation.forward()), segments[index]);
  }
  for (const TensorId id : ResultsOfStep(program)) last.erase(id);
  return schedule;
}

// Gives out ranges of bytes: the smallest gap that fits, or else the end.
class Arena {
 public:
  int64_t end() const { return end_; }

  int64_t Take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      if (gaps_.empty() || EndOf(*gaps_.rbegin()) < end_) gaps_[end_] = 0;
      best = std::prev(gaps_.end());
    }
    const auto [offset, size] = *best;
    gaps_.erase(best);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    end_ = std::max(end_, offset + bytes);
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
    const auto after = gaps_.lower_bound(offset);
    if (after != gaps_.begin() && EndOf(*std::prev(after)) == offset) {
      std::prev(after)->second += bytes;
    } else {
      gaps_[offset] = bytes;
    }
  }

 private:
  using Gaps = std::map<int64_t, int64_t>;

  static int64_t EndOf(const Gaps::value_type& gap) { return gap.first + gap.second; }

  // Their sizes, by offset.
  Gaps gaps_;
  int64_t end_ = 0;
};

}  // namespace

std::vector<Schedule> ScheduleSides(std::span<const Program* const> programs,
                                    int segment_operations) {
  const int operations = programs[0]->operations_size();
  std::vector<std::vector<int>> segments = {std::vector<int>(operations)};
  for (int index = 0; index < operations; ++index) segments[0][index] = index / segment_operations;
  Arrivals arrivals;
  AddArrivals(*programs[0], segments[0], arrivals);
  for (const Program* program : programs.subspan(1))
    segments.push_back(SegmentsLike(arrivals, *program));
  for (size_t side = 1; side < programs.size(); ++side)
    AddArrivals(*programs[side], segments[side], arrivals);

  const int count = (operations + segment_operations - 1) / segment_operations;
  std::vector<Schedule> schedules;
  schedules.reserve(programs.size());
  for (size_t side = 0; side < programs.size(); ++side)
    schedules.push_back(ScheduleOf(*programs[side], segments[side], count, arrivals));
  return schedules;
}

std::vector<int> WindowEnds(const Program& program, const Schedule& schedule, bool shifted) {
  std::vector<int> ends;
  for (int segment = shifted ? 0 : 1; segment + 1 < schedule.segment_ends_size(); segment += 2)
    ends.push_back(schedule.segment_ends(segment));
  ends.push_back(program.operations_size());
  return ends;
}

Slots AssignSlots(const Program& program, const Schedule& schedule,
                  std::span<const int64_t> sizes) {
  Slots slots{.offsets = std::vector<int64_t>(sizes.size())};
  Arena arena;
  // These come first, so that they leave no islands among the gaps.
  const auto& last = schedule.last_segments();
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    if (!last.contains(id)) slots.offsets[id] = arena.Take(sizes[id]);
  }
  // Two segments in a row may share a window, so a slot is free from the segment after the next.
  std::vector<std::vector<TensorId>> freed_for(schedule.segment_ends_size() + 2);
  for (int segment = 0, index = 0; segment < schedule.segment_ends_size(); ++segment) {
    for (const TensorId id : freed_for[segment]) arena.Give(slots.offsets[id], sizes[id]);
    for (; index < schedule.segment_ends(segment); ++index) {
      for (const TensorId id : program.operations(index).outputs()) {
        if (!last.contains(id)) continue;
        slots.offsets[id] = arena.Take(sizes[id]);
        freed_for[last.at(id) + 2].push_back(id);
      }
    }
  }
  slots.bytes = arena.end();
  return slots;
}

}  // namespace zooparity
