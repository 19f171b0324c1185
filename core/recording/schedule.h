#ifndef ZOOPARITY_CORE_RECORDING_SCHEDULE_H_
#define ZOOPARITY_CORE_RECORDING_SCHEDULE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/program/program.h"

// A large step is run and judged window by window, and a tensor's memory is used again once nothing
// needs it. The borders of the windows move from run to run, so that no race always hides behind
// one. A schedule allows for both sets of borders, and so the buffers need not move with them.

namespace zooparity {

// A schedule for each side's program, all with as many segments. The first program is cut after
// every `segment_operations`, and the others are cut where they have come as far. A tensor is kept
// for its readers, for their reproducers, and until the sides have been compared on it.
std::vector<Schedule> ScheduleSides(std::span<const Program* const> programs,
                                    int segment_operations);

// For each window of a step: the first operation after it. `shifted` picks the other borders.
std::vector<int> WindowEnds(const Program& program, const Schedule& schedule, bool shifted);

// Where each tensor's slot begins, and how many bytes the slots take together.
struct Slots {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

// `sizes` is by tensor. Two slots overlap only if no window can need both tensors. Each offset is a
// sum of sizes, and so is aligned as they are.
Slots AssignSlots(const Program& program, const Schedule& schedule, std::span<const int64_t> sizes);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_SCHEDULE_H_
