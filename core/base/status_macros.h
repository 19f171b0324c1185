#ifndef ZOOPARITY_CORE_BASE_STATUS_MACROS_H_
#define ZOOPARITY_CORE_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Status codes keep one meaning throughout the project:
//   InvalidArgument    the request or its files are at fault (exit code 2)
//   Unavailable        a backend, a device or the server cannot be had (no verdict)
//   ResourceExhausted  memory or another resource ran out (no verdict)
//   Unimplemented      a backend declined an operation (no verdict)
//   Internal           a call into a library failed

#define RETURN_IF_ERROR(expression)                                     \
  do {                                                                  \
    if (absl::Status macro_status = (expression); !macro_status.ok()) { \
      return macro_status;                                              \
    }                                                                   \
  } while (false)

#define ZOOPARITY_PASTE_EXPANDED(a, b) a##b
#define ZOOPARITY_PASTE(a, b) ZOOPARITY_PASTE_EXPANDED(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ZOOPARITY_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return result.status();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  ZOOPARITY_ASSIGN_OR_RETURN(ZOOPARITY_PASTE(macro_result_, __LINE__), target, expression)

#endif  // ZOOPARITY_CORE_BASE_STATUS_MACROS_H_
