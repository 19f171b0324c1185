#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_WHOLE_NUMBERS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_WHOLE_NUMBERS_H_

#include <map>
#include <string>

#include "models/formats/onnx/operators.h"

namespace zooparity {

// A side holds integers as fp32, and gives zeros for an index outside its table. So the integers
// that a model computes from a given batch are also worked out here, to refuse a batch on which a
// side would depart from the file.
class WholeNumbers {
 public:
  void Give(const std::string& input, const Array& values) { known_.emplace(input, values); }

  // Call it after `known` has lowered the call to `result`. It follows the operators that can be
  // folded, for results of up to 2^20 elements, and 2^25 in all.
  absl::Status Follow(const OnnxOperator& known, const OnnxCall& call, const Value& result);

 private:
  std::map<std::string, Array> known_;
  Allowance followed_{int64_t{1} << 25};
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_WHOLE_NUMBERS_H_
