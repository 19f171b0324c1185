#ifndef ZOOPARITY_SERVER_RUNS_STORED_MESSAGES_H_
#define ZOOPARITY_SERVER_RUNS_STORED_MESSAGES_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace zooparity {

using Rows = absl::StatusOr<std::vector<std::string>>;

// For a query that gives one serialised message in each row.
template <typename Message>
absl::StatusOr<std::vector<Message>> Parse(const Rows& rows) {
  RETURN_IF_ERROR(rows.status());
  std::vector<Message> messages;
  for (const std::string& row : *rows) {
    if (!messages.emplace_back().ParseFromString(row))
      return absl::DataLossError(
          absl::StrCat("a stored ", Message::descriptor()->name(), " is damaged"));
  }
  return messages;
}

// `kind` and `id` are for the error if there is no row.
template <typename Message>
absl::StatusOr<Message> ParseOne(const Rows& rows, const std::string& id,
                                 const char* kind = "run") {
  ASSIGN_OR_RETURN(std::vector<Message> messages, Parse<Message>(rows));
  if (messages.empty())
    return absl::NotFoundError(absl::StrCat("there is no ", kind, " '", id, "'"));
  return std::move(messages.front());
}

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_STORED_MESSAGES_H_
