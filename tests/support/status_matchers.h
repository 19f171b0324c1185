#ifndef ZOOPARITY_TESTS_SUPPORT_STATUS_MATCHERS_H_
#define ZOOPARITY_TESTS_SUPPORT_STATUS_MATCHERS_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/strings/match.h"
#include "core/base/status_macros.h"

namespace zooparity {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }

template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a Status or StatusOr that blames the input with a message that holds `text`.
MATCHER_P(IsRefusedWith, text, "is InvalidArgument and mentions " + testing::PrintToString(text)) {
  const absl::Status& status = StatusOf(arg);
  *result_listener << status;
  return absl::IsInvalidArgument(status) && absl::StrContains(status.message(), text);
}

}  // namespace zooparity

#define ASSERT_OK(expression) ASSERT_EQ(::zooparity::StatusOf(expression), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ZOOPARITY_ASSERT_OK_AND_ASSIGN(result, target, expression) \
  auto result = (expression);                                      \
  ASSERT_OK(result);                                               \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  ZOOPARITY_ASSERT_OK_AND_ASSIGN(ZOOPARITY_PASTE(macro_result_, __LINE__), target, expression)

#endif  // ZOOPARITY_TESTS_SUPPORT_STATUS_MATCHERS_H_
