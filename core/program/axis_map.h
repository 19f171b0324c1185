#ifndef ZOOPARITY_CORE_PROGRAM_AXIS_MAP_H_
#define ZOOPARITY_CORE_PROGRAM_AXIS_MAP_H_

#include <array>
#include <cstdint>
#include <vector>

#include "core/program/shape.h"

// Padding, cropping, resizing and repeating are all linear, and treat each axis on its own. So
// their many conventions are settled here, once, and a backend sees only the resulting tables.

namespace zooparity {

struct Tap {
  int64_t source;
  double weight;

  bool operator==(const Tap&) const = default;
};

// The message AxisTable as plain data: the taps of each position of the output.
using AxisMap = std::vector<std::vector<Tap>>;

AxisTable ToTable(const AxisMap& map);
AxisMap ToMap(const AxisTable& table);

// The map of the gradient.
AxisMap Transposed(const AxisMap& map, int64_t input_length);

// For each position of the output, the input's that it copies, or kNoSource for a zero.
using Picks = std::vector<int64_t>;
inline constexpr int64_t kNoSource = -1;

AxisMap Picking(const Picks& picks);

enum class Border { kZero, kEdge, kReflect, kWrap };

// A negative amount crops.
Picks Padding(int64_t length, int64_t before, int64_t after, Border border);

// The value at a fractional position, from its two neighbours. Outside the input it is the edge's.
std::vector<Tap> Interpolating(double position, int64_t length);

// Whether all the weights of a RESAMPLE operation are 1.
bool IsUnweighted(const Operation& operation);

// A RESAMPLE operation, or its gradient, ready to run.
class Resampler {
 public:
  Resampler(const Operation& operation, const Nchw& output);

  // One for each of four axes, with the identity spelt out.
  const std::array<AxisMap, 4>& maps() const { return maps_; }

  // Calls visit(index in the input, weight) for each term of one element of the output.
  template <typename Visit>
  void ForEachTerm(const Nchw& input, int64_t index, const Visit& visit) const {
    const int64_t plane = index / output_.pixels(), pixel = index % output_.pixels();
    for (const Tap& n : maps_[0][plane / output_.c]) {
      for (const Tap& c : maps_[1][plane % output_.c]) {
        for (const Tap& h : maps_[2][pixel / output_.w]) {
          for (const Tap& w : maps_[3][pixel % output_.w]) {
            visit(input.Index(n.source, c.source, h.source, w.source),
                  n.weight * c.weight * h.weight * w.weight);
          }
        }
      }
    }
  }

 private:
  Nchw output_;
  std::array<AxisMap, 4> maps_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_AXIS_MAP_H_
