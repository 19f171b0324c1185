#ifndef ZOOPARITY_CLIENTS_CLI_FLAGS_CI_LABELS_H_
#define ZOOPARITY_CLIENTS_CLI_FLAGS_CI_LABELS_H_

#include <map>
#include <string>

namespace zooparity::cli {

// The labels commit, branch and pull_request, as far as the variables of GitHub Actions, GitLab CI
// or Jenkins give them.
std::map<std::string, std::string> CiLabels();

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_FLAGS_CI_LABELS_H_
