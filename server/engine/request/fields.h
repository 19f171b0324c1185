#ifndef ZOOPARITY_SERVER_ENGINE_REQUEST_FIELDS_H_
#define ZOOPARITY_SERVER_ENGINE_REQUEST_FIELDS_H_

#include <charconv>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/refusal.h"
#include "zooparity/v1/options.pb.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Uses from_chars, since other parsers would read 010 as octal, or wrap -1 round.
template <typename Number>
absl::StatusOr<Number> ParseNumber(absl::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::result_out_of_range) return Refusal(text, " is out of range");
  if (error != std::errc() || end != text.data() + text.size())
    return Refusal("'", text, "' is not a ",
                   std::is_integral_v<Number> ? "whole, non-negative " : "", "number");
  return number;
}

// One field of a request, read and written as text according to the `setting` that report.proto
// declares for it. A field that has a flag may be a number, a bool, an enum or a string, a list of
// those, or a map to those.
class RequestField {
 public:
  explicit RequestField(const google::protobuf::FieldDescriptor& descriptor)
      : descriptor_(&descriptor) {}

  const google::protobuf::FieldDescriptor& descriptor() const { return *descriptor_; }
  const v1::Setting& setting() const { return descriptor_->options().GetExtension(v1::setting); }

  // "--batch", or the field's name if it has no flag.
  std::string Label() const;
  // With the default in brackets.
  std::string Help() const;
  // What --help shows for the value. Empty for a switch.
  std::string Placeholder() const;
  // A list of numbers, which may be given with commas between them.
  bool IsNumberList() const;

  bool IsSet(const v1::Comparison& request) const;
  void Clear(v1::Comparison& request) const;

  // Replaces a value or a list, and adds to a map, whose entries are NAME=VALUE. It checks no
  // range.
  absl::Status Parse(const std::vector<std::string>& texts, v1::Comparison& request) const;
  // For a map.
  absl::Status ParseEntry(const std::string& key, const std::string& value,
                          v1::Comparison& request) const;

  // What Parse would take to give the same value. Empty if the field is not set, or has no form as
  // text.
  std::vector<std::string> Texts(const v1::Comparison& request) const;

  // Refuses a value that is outside the range or the choices, and a list that is too long.
  absl::Status Check(const v1::Comparison& request) const;

 private:
  const google::protobuf::FieldDescriptor* descriptor_;
};

// All of them, in the order of their declaration.
const std::vector<RequestField>& RequestFields();

// `flag` is without its dashes. Null if there is none.
const RequestField* FindFlag(const std::string& flag);

// A bool of v1::Setting, such as &v1::Setting::is_bulky.
using FieldTrait = bool (v1::Setting::*)() const;

std::vector<RequestField> FieldsWith(FieldTrait trait);
void ClearFieldsWith(FieldTrait trait, v1::Comparison& request);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_REQUEST_FIELDS_H_
