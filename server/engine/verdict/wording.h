#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_WORDING_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_WORDING_H_

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Sets Report.headline and Finding.wording, which the text, the page, JUnit, Markdown and Python
// all show. The report must have its gate. Any earlier wording is replaced.
void AddWording(v1::Report& report);

// For a finding that stands alone. `report` gives the names of the sides.
v1::FindingWording WordingOf(const v1::Report& report, const v1::Finding& finding);

// "wrong at stem.conv, forward, on cudnn": what stays the same from one run to the next. `side` is
// as in Side.backend.
std::string DescribePlace(const v1::Finding& finding, const std::string& side);

// "stem.conv, forward output", for a finding or any other message that names a tensor.
template <typename Message>
std::string PlaceOf(const Message& message) {
  if (message.layer().empty()) return "outside any operation";
  return absl::StrCat(message.layer(), ", ", Name(message.phase()),
                      message.tensor().empty() ? "" : " ", message.tensor());
}

// The same with its kernel: "stem.conv, forward output (convolution, jit:avx2)".
template <typename Message>
std::string PlaceAndKernelOf(const Message& message) {
  if (message.layer().empty() || message.implementation().empty()) return PlaceOf(message);
  return absl::StrCat(PlaceOf(message), " (", message.op(), ", ", message.implementation(), ")");
}

// "a, b, c, d and 3 more".
std::string FirstFew(std::vector<std::string> items);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_WORDING_H_
