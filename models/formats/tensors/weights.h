#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_WEIGHTS_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_WEIGHTS_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/formats/tensors/array.h"

namespace zooparity {

// Hands out the arrays of a file of weights, and keeps account of all that does not fit, so that it
// can be told at once.
class Weights {
 public:
  Weights(std::string file_name, Arrays arrays)
      : file_name_(std::move(file_name)), arrays_(std::move(arrays)) {}

  // Null if there is none. Looking does not count as use.
  const Array* Find(const std::string& name) const;

  // As fp32. Empty if it is missing or has another shape.
  std::optional<Array> Take(const std::string& name, const Shape& shape);

  // It is not extra, though nothing takes it.
  void Excuse(const std::string& name) { used_.insert(name); }

  // Lists what is missing, misshapen or extra.
  absl::Status Check() const;

 private:
  std::string file_name_;
  Arrays arrays_;
  std::set<std::string> used_;
  std::vector<std::string> missing_;
  std::vector<std::string> misshapen_;
};

// "a, b, c and 7 more".
std::string Listed(const std::vector<std::string>& names, size_t most);

// Whether it is a buffer of PyTorch's that holds no weights: batch norm's count of its steps, or
// the offsets between the tokens of Swin's windows.
bool IsBookkeeping(const std::string& name);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_WEIGHTS_H_
