#include "models/formats/onnx/inputs.h"

#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/str_join.h"
#include "core/base/refusal.h"

namespace zooparity {

Shape DeclaredShape(const onnx::ValueInfoProto& input) {
  Shape shape;
  for (const auto& axis : input.type().tensor_type().shape().dim())
    shape.push_back(std::max<int64_t>(axis.dim_value(), 0));
  return shape;
}

bool SamplesFit(const Shape& declared, const Shape& shape) {
  const auto fits = [](int64_t stated, int64_t length) { return stated == 0 || stated == length; };
  return !declared.empty() && declared.size() == shape.size() &&
         std::equal(declared.begin() + 1, declared.end(), shape.begin() + 1, fits);
}

std::string DescribeDeclared(const Shape& shape) {
  return absl::StrJoin(shape, "x", [](std::string* text, int64_t length) {
    *text += length == 0 ? "N" : absl::StrCat(length);
  });
}

absl::StatusOr<std::vector<std::string>> UnfedInputs(const onnx::GraphProto& graph,
                                                     const OnnxSurvey& survey,
                                                     const Arrays& given) {
  std::set<std::string> known = {"data", "label"};
  for (const onnx::ValueInfoProto& input : graph.input()) known.insert(input.name());
  std::vector<std::string> unfed;
  for (const onnx::ValueInfoProto* input : std::span(survey.data_inputs).subspan(1)) {
    if (given.contains(input->name())) continue;
    for (const auto& [name, array] : given) {
      if (!known.contains(name) && SamplesFit(DeclaredShape(*input), array.shape)) {
        return Refusal("the data have nothing for its input ", Quoted(input->name()),
                       ", and it has no input for their tensor ", Quoted(name));
      }
    }
    unfed.push_back(input->name());
  }
  return unfed;
}

}  // namespace zooparity
