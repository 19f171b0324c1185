#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_SUITE_SUBMISSION_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_SUITE_SUBMISSION_H_

#include <functional>

#include "clients/cli/connection/session.h"

namespace zooparity::cli {

// Runs `request.suite` through the API, with progress on a terminal, and gives `on_case` each of
// its cases once, in order. Whatever keeps the server from running a case is that case's result.
// With `uploads` it sends their files first, unless the service is in this process.
void SubmitSuite(const Session& session, v1::RunSuiteRequest request, bool uploads,
                 const std::function<void(const v1::EndedCase&)>& on_case);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_SUITE_SUBMISSION_H_
