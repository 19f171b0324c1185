#ifndef ZOOPARITY_MODELS_FORMATS_LOWERING_RESIZING_H_
#define ZOOPARITY_MODELS_FORMATS_LOWERING_RESIZING_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/program/axis_map.h"

namespace zooparity {

// How to resize one axis, in the words of ONNX's Resize.
struct Resizing {
  // Refuses a convention that is not known.
  absl::Status Check() const;

  // Of each position of the output, at most.
  int64_t TapsPerPosition() const;

  AxisMap Map() const;

  std::string mode = "nearest";
  std::string coordinate_transformation_mode = "half_pixel";
  std::string nearest_mode = "round_prefer_floor";
  double cubic_coeff_a = -0.75;
  bool exclude_outside = false;
  bool antialias = false;

  int64_t from = 1;
  int64_t to = 1;
  // The scale as a fraction, so that a ratio of lengths stays exact.
  double numerator = 1;
  double denominator = 1;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_LOWERING_RESIZING_H_
