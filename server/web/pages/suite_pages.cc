#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/verdict/wording.h"
#include "server/reports/common/cases.h"
#include "server/web/pages/pages.h"
#include "server/web/pages/view_parts.h"

namespace zooparity {
namespace {

// Worst first.
std::vector<std::pair<std::string, std::string>> OutcomeOptions() {
  std::vector<std::pair<std::string, std::string>> options = {{"", "any"}};
  for (int outcome = v1::Outcome_MAX; outcome >= v1::OUTCOME_PASS; --outcome) {
    const std::string word = WordFor(static_cast<v1::Outcome>(outcome));
    options.emplace_back(word, word);
  }
  return options;
}

absl::StatusOr<v1::ListSuitesResponse> ListSuites(const UrlFields& query, Api& api) {
  v1::ListSuitesRequest filter;
  filter.set_name(query.Get("name"));
  filter.set_page_token(query.Get("page"));
  const std::string result = query.Get("result");
  for (int number = v1::OUTCOME_PASS; number <= v1::Outcome_MAX; ++number) {
    const auto outcome = static_cast<v1::Outcome>(number);
    if (WordFor(outcome) == result) filter.set_outcome(outcome);
  }
  if (!result.empty() && filter.outcome() == v1::OUTCOME_UNSPECIFIED)
    return Refusal("there is no result '", result, "'");
  RETURN_IF_ERROR(ReadLabelFilter(query, *filter.mutable_labels()));
  return api.ListSuites(filter);
}

View SummaryOf(const v1::SuiteRun& suite) {
  View progress;
  if (!suite.has_ended()) {
    progress = {
        {"activity", absl::StrCat(suite.ended_cases(), " of ", suite.cases(), " cases have ended")},
        {"done", suite.ended_cases()},
        {"total", suite.cases()}};
  }
  // The badge says the word that the reason begins with.
  const std::string& reason = suite.reason();
  const size_t name = reason.find(": " + suite.name() + ": ");
  return {{"id", suite.suite_id()},
          {"name", suite.name()},
          {"badge", Badge(suite.has_ended() ? WordFor(suite.outcome()) : Name(suite.state()))},
          {"is_cancelled", suite.state() == v1::RUN_STATE_CANCELLED},
          {"reason",
           name == std::string::npos ? reason : reason.substr(name + suite.name().size() + 4)},
          {"origin", OriginOf(suite.labels())},
          {"when", TimeOf(suite.has_ended() ? suite.ended() : suite.submitted())},
          {"progress", progress}};
}

// Those that are not as they were in the baseline.
View NewsOf(const v1::CaseResult& result) {
  View news = View::array();
  for (const auto& [novelty, word] :
       {std::pair(v1::NOVELTY_NEW, "New"), {v1::NOVELTY_FIXED, "Fixed"}}) {
    std::vector<std::string> places;
    for (const v1::SortedFinding& each : result.findings()) {
      const std::string place = DescribePlace(each.finding(), each.side());
      if (each.novelty() == novelty && std::ranges::count(places, place) == 0)
        places.push_back(place);
    }
    if (!places.empty()) news.push_back({{"word", word}, {"places", FirstFew(std::move(places))}});
  }
  return news;
}

View CaseOf(const v1::SuiteRun& suite, int index, const v1::CaseResult& result) {
  const bool has_ended = suite.has_ended() || index < suite.ended_cases();
  const bool is_under_way = !has_ended && index == suite.ended_cases() && !suite.run_id().empty();
  const bool has_diff = result.has_report() && !result.baseline_run_id().empty();
  return {{"name", result.name()},
          {"seed", result.seed()},
          {"run_id", is_under_way ? suite.run_id() : result.run_id()},
          {"badge", Badge(has_ended      ? WordFor(result.outcome())
                          : is_under_way ? "running"
                                         : "queued")},
          {"reason", has_ended ? result.reason() : ""},
          {"news", NewsOf(result)},
          {"diff", has_diff ? DiffLink(result.baseline_run_id(), result.run_id()) : ""},
          {"progress", is_under_way ? ProgressOf(suite.progress()) : View()}};
}

}  // namespace

absl::StatusOr<Response> Pages::SuiteList(const Request& request) {
  const UrlFields& query = request.query;
  const absl::StatusOr<v1::ListSuitesResponse> listed = ListSuites(query, api_);
  if (!absl::IsInvalidArgument(listed.status())) RETURN_IF_ERROR(listed.status());
  const v1::ListSuitesResponse page = listed.value_or(v1::ListSuitesResponse());
  View view = PagingOf(query, page.next_page_token());
  view["title"] = "Suites";
  view["at_suites"] = true;
  view["refusal"] = std::string(listed.status().message());
  view["filter"] = {{"name", query.Get("name")}, {"label", query.Get("label")}};
  view["results"] = OptionsOf(OutcomeOptions(), query.Get("result"));
  view["server"] = api_address_;
  view["has_suites"] = !page.suites().empty();
  for (const v1::SuiteRun& suite : page.suites()) view["suites"].push_back(SummaryOf(suite));
  view["poll_ms"] =
      std::ranges::all_of(page.suites(), &v1::SuiteRun::has_ended) ? kIdlePollMs : kBusyPollMs;
  ASSIGN_OR_RETURN(Response response, RenderPage("suites.html", std::move(view), request));
  response.status = HttpStatusOf(listed.status());
  return response;
}

absl::StatusOr<Response> Pages::Suite(const Request& request, const std::string& suite_id) {
  ASSIGN_OR_RETURN(const v1::SuiteEvent snapshot, api_.suites().Snapshot(suite_id));
  const v1::SuiteRun& suite = snapshot.suite();
  const v1::SuiteReport& report = snapshot.result().report();
  View view = SummaryOf(suite);
  view["title"] = absl::StrCat(view["badge"]["word"].get<std::string>(), ": ", suite.name());
  view["labels"] = LabelsOf(suite.labels());
  view["submitted"] = TimeOf(suite.submitted());
  std::vector<int> order(report.cases_size());
  std::iota(order.begin(), order.end(), 0);
  // While it runs, a row that moved would be hard to click.
  if (suite.has_ended()) {
    std::ranges::stable_sort(order, std::greater(),
                             [&](int index) { return report.cases(index).outcome(); });
    view["unused_known_faults"] =
        FirstFew({report.unused_known_faults().begin(), report.unused_known_faults().end()});
  } else {
    view["poll_ms"] = kBusyPollMs;
  }
  for (const int index : order) view["cases"].push_back(CaseOf(suite, index, report.cases(index)));
  return RenderPage("suite.html", std::move(view), request);
}

}  // namespace zooparity
