#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_MASKS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_MASKS_H_

#include <map>
#include <string>

#include "models/formats/onnx/operators.h"

namespace zooparity {

// A side holds a mask's minus infinity as a finite number, and `IsInf` knows it by its size. So
// this follows that number through the model, to refuse an `IsInf` after arithmetic that changes
// it.
class Masks {
 public:
  void Give(const std::string& input, const Array& values);

  // Call it after the call has been lowered to `result`.
  absl::Status Follow(const OnnxCall& call, const Value& result);

 private:
  enum class Holds { kNone, kUnchanged, kChanged };

  Holds HeldBy(const OnnxCall& call, int input) const;

  // By name, the computed tensors that may hold a mask.
  std::map<std::string, Holds> tensors_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_MASKS_H_
