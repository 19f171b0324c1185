#include "clients/cli/flags/ci_labels.h"

#include <initializer_list>

#include "absl/strings/strip.h"
#include "clients/cli/connection/endpoint.h"
#include "core/base/names.h"

namespace zooparity::cli {
namespace {

std::string FirstSet(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const std::string value = Environment(variable); !value.empty()) return Printable(value);
  }
  return "";
}

// The event pull_request_target runs under the name of the base branch, and has no number in it.
std::string GitHubPullRequest() {
  const std::string ref = FirstSet({"GITHUB_REF"});
  absl::string_view number = ref;
  if (!absl::ConsumePrefix(&number, "refs/pull/")) return FirstSet({"GITHUB_HEAD_REF"});
  return std::string(absl::StripSuffix(number, "/merge"));
}

}  // namespace

std::map<std::string, std::string> CiLabels() {
  if (!Environment("GITHUB_ACTIONS").empty()) {
    return {{"commit", FirstSet({"GITHUB_SHA"})},
            {"branch", FirstSet({"GITHUB_HEAD_REF", "GITHUB_REF_NAME"})},
            {"pull_request", GitHubPullRequest()}};
  }
  if (!Environment("GITLAB_CI").empty()) {
    return {{"commit", FirstSet({"CI_COMMIT_SHA"})},
            {"branch", FirstSet({"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH"})},
            {"pull_request", FirstSet({"CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID"})}};
  }
  if (!Environment("JENKINS_URL").empty()) {
    const std::string branch = FirstSet({"CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"});
    return {{"commit", FirstSet({"GIT_COMMIT"})},
            {"branch", std::string(absl::StripPrefix(branch, "origin/"))},
            {"pull_request", FirstSet({"CHANGE_ID", "ghprbPullId", "GERRIT_CHANGE_NUMBER"})}};
  }
  return {};
}

}  // namespace zooparity::cli
