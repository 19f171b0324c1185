#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "server/reports/text/run/library_text.h"
#include "server/reports/text/run/profile_text.h"
#include "server/web/pages/pages.h"
#include "server/web/pages/view_parts.h"

namespace zooparity {
namespace {

View GroupOf(const char* heading, const google::protobuf::RepeatedPtrField<v1::Change>& changes) {
  View rows = View::array();
  for (const v1::Change& change : changes)
    rows.push_back({{"name", change.name()}, {"from", change.before()}, {"to", change.after()}});
  return {{"heading", heading}, {"rows", rows}};
}

View ImplementationsOf(const v1::SideDiff& diff) {
  View rows = View::array();
  // A row is the operation, the old name, an arrow, the new name and the layers.
  for (const Row& row : FoldChanges({diff.implementations().begin(), diff.implementations().end()}))
    rows.push_back({{"name", row[0] + " " + row[4]}, {"from", row[1]}, {"to", row[3]}});
  return {{"heading", "Implementations"}, {"rows", rows}};
}

std::string StepTime(const v1::Side& side) {
  return side.step_seconds().empty() ? "-" : Milliseconds(std::ranges::min(side.step_seconds()));
}

View SideOf(const v1::SideDiff& diff) {
  const v1::Side &old = diff.before(), &now = diff.after();
  View groups = View::array(
      {GroupOf("Findings", diff.findings()), GroupOf("Environment", diff.environment())});
  if (diff.common_results() > 0) groups.push_back(ImplementationsOf(diff));
  groups.push_back(GroupOf("Numbers", diff.numbers()));
  const std::vector<std::string> slowdowns =
      absl::StrSplit(DescribeSlowdowns(old, now), '\n', absl::SkipWhitespace());
  return {{"side", now.backend()},
          {"was", old.backend() == now.backend() ? "" : old.backend()},
          {"bits", diff.bits()},
          {"step_time", absl::StrCat(StepTime(old), " → ", StepTime(now))},
          {"has_slowdowns", !slowdowns.empty()},
          {"slowdowns", slowdowns},
          {"groups", groups}};
}

}  // namespace

absl::StatusOr<Response> Pages::Diff(const Request& request) {
  v1::DiffRunsRequest question;
  question.set_before(request.query.Get("before"));
  question.set_after(request.query.Get("after"));
  View view = {
      {"title", "What changed"}, {"before", question.before()}, {"after", question.after()}};
  if (question.before().empty() || question.after().empty())
    return RenderPage("diff.html", std::move(view), request);

  const absl::StatusOr<v1::DiffRunsResponse> answer = api_.DiffRuns(question);
  view["refusal"] = std::string(answer.status().message());
  if (answer.ok()) {
    const v1::RunDiff& diff = answer->diff();
    View& shown = view["diff"];
    for (const auto& [role, end] :
         {std::pair("Before", &diff.before()), {"After", &diff.after()}}) {
      ASSIGN_OR_RETURN(const v1::Run run, api_.runs().Get(end->run_id()));
      View summary = SummaryOf(run);
      summary["role"] = role;
      shown["ends"].push_back(std::move(summary));
    }
    shown["groups"] = View::array({GroupOf("Fields, labels and files", diff.request())});
    for (const v1::SideDiff& side : diff.sides()) shown["side_diffs"].push_back(SideOf(side));
  }
  ASSIGN_OR_RETURN(Response response, RenderPage("diff.html", std::move(view), request));
  response.status = HttpStatusOf(answer.status());
  return response;
}

}  // namespace zooparity
