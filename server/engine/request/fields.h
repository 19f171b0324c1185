#ifndef ZOOPARITY_SERVER_ENGINE_REQUEST_FIELDS_H_
#define ZOOPARITY_SERVER_ENGINE_REQUEST_FIELDS_H_

#include <charconv>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/refusal.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity::cli {

// By from_chars, since other parsers would read 010 as octal, or wrap -1 round.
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

// A flag that describes a run. `compare` has them all, and a suite's file has them as keys. One
// that is not given stays unset, so that the defaults are the server's.
struct ComparisonFlag {
  absl::Status Apply(const std::vector<std::string>& values, v1::Comparison& request) const;

  // Without its dashes.
  std::string name;
  // Of its value; empty for a switch.
  std::string type;
  std::string help;
  std::function<absl::Status(const std::vector<std::string>&, v1::Comparison&)> set;
  bool is_list = false;
};

const std::vector<ComparisonFlag>& ComparisonFlags();

// Null if there is none.
const ComparisonFlag* FindComparisonFlag(const std::string& name);

absl::Status SetBudget(const std::string& name, const std::string& value, v1::Comparison& request);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_ENGINE_REQUEST_FIELDS_H_
