#include "models/formats/mxnet/node.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/refusal.h"
#include "models/formats/tensors/array.h"

namespace zooparity {

std::string MxnetNode::Text(const std::string& key, const std::string& otherwise) const {
  const auto found = attributes.find(key);
  return found == attributes.end() || found->second == "None" ? otherwise : found->second;
}

bool MxnetNode::Flag(const std::string& key, bool otherwise) const {
  const std::string text = Text(key, "");
  bool flag = false;
  if (absl::SimpleAtob(text, &flag)) return flag;
  if (!text.empty())
    problem.Update(Refusal("its ", key, ", ", Quoted(text), ", is neither True nor False"));
  return otherwise;
}

double MxnetNode::Float(const std::string& key, double otherwise) const {
  const std::string text = Text(key, "");
  double number = 0;
  // Python 2 marks a long integer with an L.
  if (absl::SimpleAtod(absl::StripSuffix(text, "L"), &number)) return number;
  if (!text.empty()) problem.Update(Refusal("its ", key, ", ", Quoted(text), ", is no number"));
  return otherwise;
}

int64_t MxnetNode::Int(const std::string& key, int64_t otherwise) const {
  return Array::Whole(Float(key, static_cast<double>(otherwise)));
}

std::vector<int64_t> MxnetNode::Ints(const std::string& key, std::vector<int64_t> otherwise) const {
  const std::string text = Text(key, "");
  std::vector<int64_t> numbers;
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar("()[], L"), absl::SkipEmpty())) {
    int32_t number = 0;
    if (!absl::SimpleAtoi(word, &number))
      problem.Update(Refusal("its ", key, ", ", Quoted(text), ", is no tuple of whole numbers"));
    numbers.push_back(number);
  }
  return numbers.empty() ? std::move(otherwise) : numbers;
}

}  // namespace zooparity
