#include <algorithm>
#include <set>
#include <utility>

#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/reports/common/repeat_command.h"
#include "server/reports/html/html_report.h"
#include "server/web/pages/pages.h"
#include "server/web/pages/view_parts.h"

namespace zooparity {
namespace {

// Tells the script of an open page to load it anew.
constexpr unsigned kResetContent = 205;

absl::Status ReadResultFilter(const std::string& result, v1::ListRunsRequest& filter) {
  for (int gate = v1::GATE_PASSED; gate <= v1::Gate_MAX; ++gate) {
    if (Name(static_cast<v1::Gate>(gate)) != result) continue;
    filter.set_gate(static_cast<v1::Gate>(gate));
    return absl::OkStatus();
  }
  filter.set_verdict(result);
  const bool is_known = result.empty() || result == "refused" || result == "cancelled";
  return is_known ? absl::OkStatus() : Refusal("there is no result '", result, "'");
}

absl::StatusOr<v1::ListRunsResponse> ListRuns(const UrlFields& query, Api& api) {
  v1::ListRunsRequest filter;
  filter.set_model(query.Get("model"));
  filter.set_suite(query.Get("suite"));
  filter.set_page_token(query.Get("page"));
  RETURN_IF_ERROR(ReadResultFilter(query.Get("result"), filter));
  RETURN_IF_ERROR(ReadLabelFilter(query, *filter.mutable_labels()));
  return api.ListRuns(filter);
}

// The tracked cases that do not pass now, each by its worst side, and the worst first.
View TroublesOf(std::vector<Standing> standings) {
  constexpr size_t kMostShown = 6;
  std::ranges::stable_sort(standings, std::greater(), &Standing::status);
  std::set<std::pair<std::string, std::string>> seen;
  View cases = View::array();
  for (const Standing& standing : standings) {
    if (standing.status <= Standing::Status::kTolerated ||
        !seen.emplace(standing.suite, standing.case_name).second || cases.size() == kMostShown)
      continue;
    cases.push_back({{"id", standing.run_id},
                     {"badge", BadgeOf(standing.status)},
                     {"suite", standing.suite},
                     {"case", standing.case_name},
                     {"side", standing.side},
                     {"when", TimeOf(standing.ended)}});
  }
  if (cases.empty()) return nullptr;
  return {{"cases", cases},
          {"more", seen.size() > kMostShown ? View(seen.size() - kMostShown) : View()}};
}

}  // namespace

absl::StatusOr<Response> Pages::RunList(const Request& request) {
  const UrlFields& query = request.query;
  const absl::StatusOr<v1::ListRunsResponse> listed = ListRuns(query, api_);
  if (!absl::IsInvalidArgument(listed.status())) RETURN_IF_ERROR(listed.status());
  const v1::ListRunsResponse page = listed.value_or(v1::ListRunsResponse());
  View view = PagingOf(query, page.next_page_token());
  view["title"] = "Runs";
  view["at_runs"] = true;
  view["refusal"] = std::string(listed.status().message());
  view["filter"] = {
      {"model", query.Get("model")}, {"suite", query.Get("suite")}, {"label", query.Get("label")}};
  view["results"] = OptionsOf({{"", "any"},
                               {Name(v1::GATE_FAILED), "fail"},
                               {Name(v1::GATE_OVER_BUDGET), "over budget"},
                               {Name(v1::GATE_NO_VERDICT), "no verdict"},
                               {Name(v1::GATE_TOLERATED), "tolerated"},
                               {Name(v1::GATE_PASSED), "pass"},
                               {"refused", "refused"},
                               {"cancelled", "cancelled"}},
                              query.Get("result"));
  view["troubles"] = TroublesOf(metrics_.Standings(/*tracked=*/true));
  view["has_runs"] = !page.runs().empty();
  for (const v1::Run& run : page.runs()) view["runs"].push_back(SummaryOf(run));
  view["poll_ms"] =
      std::ranges::all_of(page.runs(), &v1::Run::has_ended) ? kIdlePollMs : kBusyPollMs;
  ASSIGN_OR_RETURN(Response response, RenderPage("runs.html", std::move(view), request));
  response.status = HttpStatusOf(listed.status());
  return response;
}

absl::StatusOr<Response> Pages::Run(const Request& request, const std::string& run_id) {
  ASSIGN_OR_RETURN(const v1::Run run, api_.runs().Get(run_id));
  if (request.is_poll && run.has_ended()) return Response{"text/plain", "", kResetContent};
  View view = SummaryOf(run);
  if (run.state() == v1::RUN_STATE_FINISHED) {
    absl::StatusOr<v1::Report> report = api_.runs().GetReport(run_id);
    if (report.ok()) {
      HtmlOptions options = {.server = api_address_,
                             .reproducers_dropped = run.reproducers_dropped()};
      ASSIGN_OR_RETURN(options.served_head, Render("site_head.html", view, request));
      ASSIGN_OR_RETURN(options.served_top, Render("report_top.html", view, request));
      ASSIGN_OR_RETURN(std::string html, HtmlReport(*std::move(report), options));
      return Response{"text/html; charset=utf-8", std::move(html)};
    }
    view["missing_report"] = std::string(report.status().message());
  }
  const v1::Comparison& comparison = run.comparison();
  view["title"] = absl::StrCat(view["badge"]["word"].get<std::string>(), ": ",
                               view["subject"].get<std::string>());
  view["labels"] = LabelsOf(comparison.labels());
  view["submitted"] = TimeOf(run.submitted());
  view["attempts"] = run.attempts() > 1 ? View(run.attempts()) : View();
  if (!IsOneOperation(comparison)) view["command"] = RepeatCommand(comparison, api_address_);
  if (!run.has_ended()) view["poll_ms"] = kBusyPollMs / 2;
  return RenderPage("run.html", std::move(view), request);
}

}  // namespace zooparity
