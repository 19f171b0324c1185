#include "models/formats/lowering/resizing.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/refusal.h"

namespace zooparity {
namespace {

// Where in the input position `index` of the output lies.
double PositionOf(const Resizing& resizing, int64_t index) {
  const std::string& mode = resizing.coordinate_transformation_mode;
  const auto i = static_cast<double>(index), from = static_cast<double>(resizing.from),
             to = static_cast<double>(resizing.to);
  const auto unscaled = [&](double length) {
    return length * resizing.denominator / resizing.numerator;
  };
  if (mode == "asymmetric") return unscaled(i);
  if (mode == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
  if (mode == "align_corners") return to == 1 ? 0 : i * (from - 1) / (to - 1);
  if (mode == "pytorch_half_pixel" && to == 1) return 0;
  return unscaled(i + 0.5) - 0.5 + (mode == "half_pixel_symmetric" ? (from - unscaled(to)) / 2 : 0);
}

double Rounded(const std::string& mode, double position) {
  if (mode == "floor") return std::floor(position);
  if (mode == "ceil") return std::ceil(position);
  return mode == "round_prefer_ceil" ? std::floor(position + 0.5) : std::ceil(position - 0.5);
}

// Against aliasing, the filter widens as the image shrinks.
double StretchOf(const Resizing& resizing) {
  return resizing.antialias ? std::max(resizing.denominator / resizing.numerator, 1.0) : 1;
}

double FilterAt(const Resizing& resizing, double distance) {
  if (resizing.mode == "linear") return std::max(1 - distance, 0.0);
  const double a = resizing.cubic_coeff_a;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

std::vector<Tap> Filtered(const Resizing& resizing, double position) {
  const int64_t first =
      static_cast<int64_t>(std::floor(position)) - resizing.TapsPerPosition() / 2 + 1;
  std::vector<Tap> taps;
  double total = 0;
  for (int64_t i = first; i < first + resizing.TapsPerPosition(); ++i) {
    const int64_t source = std::clamp<int64_t>(i, 0, resizing.from - 1);
    const double weight =
        FilterAt(resizing, std::abs(static_cast<double>(i) - position) / StretchOf(resizing));
    if (weight == 0 || (resizing.exclude_outside && source != i)) continue;
    if (taps.empty() || taps.back().source != source) taps.push_back({source, 0});
    taps.back().weight += weight;
    total += weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

}  // namespace

absl::Status Resizing::Check() const {
  static const std::set<std::string> modes = {"nearest", "linear", "cubic"},
                                     transformations = {"half_pixel",
                                                        "half_pixel_symmetric",
                                                        "pytorch_half_pixel",
                                                        "align_corners",
                                                        "asymmetric",
                                                        "tf_half_pixel_for_nn"},
                                     roundings = {"round_prefer_floor", "round_prefer_ceil",
                                                  "floor", "ceil"};
  if (!modes.contains(mode)) return Refusal("in mode ", Quoted(mode));
  if (!transformations.contains(coordinate_transformation_mode))
    return Refusal("with coordinates ", Quoted(coordinate_transformation_mode));
  if (!roundings.contains(nearest_mode)) return Refusal("with rounding ", Quoted(nearest_mode));
  if (!(std::abs(cubic_coeff_a) <= 1))
    return Refusal("with a cubic coefficient of ", cubic_coeff_a);
  return absl::OkStatus();
}

int64_t Resizing::TapsPerPosition() const {
  return mode == "nearest"
             ? 1
             : 2 * static_cast<int64_t>(std::ceil(StretchOf(*this) * (mode == "cubic" ? 2 : 1)));
}

AxisMap Resizing::Map() const {
  AxisMap map(to);
  for (int64_t i = 0; i < to; ++i) {
    const double position = PositionOf(*this, i);
    if (mode == "nearest") {
      map[i] = Interpolating(Rounded(nearest_mode, position), from);
    } else {
      map[i] = mode == "linear" && !antialias ? Interpolating(position, from)
                                              : Filtered(*this, position);
    }
  }
  return map;
}

}  // namespace zooparity
