#include "server/web/pages/view_parts.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "core/base/names.h"
#include "core/base/refusal.h"

namespace zooparity {
namespace {

std::string WordOf(const v1::Run& run) {
  if (run.state() != v1::RUN_STATE_FINISHED) return Name(run.state());
  if (run.gate() == v1::GATE_PASSED) return "pass";
  if (run.gate() == v1::GATE_TOLERATED) return "tolerated";
  if (run.gate() == v1::GATE_FAILED) return "fail";
  return run.gate() == v1::GATE_OVER_BUDGET ? "over budget" : "no verdict";
}

std::string SubjectOf(const v1::Comparison& request) {
  if (!request.operation().empty()) return "one operation";
  if (!request.recording().empty()) return "replay of " + ModelName(request.recording());
  return request.model().empty() ? "traces" : ModelName(request.model());
}

}  // namespace

View Badge(const std::string& word) {
  static const auto* const styles = new std::map<std::string, std::string>{
      {"pass", "pass"},    {"tolerated", "tolerated"}, {"fail", "fail"},   {"flaky", "fail"},
      {"differs", "fail"}, {"over budget", "fail"},    {"queued", "busy"}, {"running", "busy"}};
  return {{"word", word}, {"style", styles->contains(word) ? styles->at(word) : "warning"}};
}

View BadgeOf(const v1::Run& run) { return Badge(WordOf(run)); }

View BadgeOf(Standing::Status status) {
  switch (status) {
    case Standing::Status::kPass:
      return Badge("pass");
    case Standing::Status::kTolerated:
      return Badge("tolerated");
    case Standing::Status::kOverBudget:
      return Badge("over budget");
    case Standing::Status::kDiffers:
      return Badge("differs");
    case Standing::Status::kFlaky:
      return Badge("flaky");
    case Standing::Status::kFault:
      return Badge("fail");
    case Standing::Status::kNoVerdict:
      break;
  }
  return Badge("no verdict");
}

View TimeOf(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return nullptr;
  const auto format = [&](const char* pattern) {
    return absl::FormatTime(pattern, absl::FromUnixSeconds(time.seconds()), absl::UTCTimeZone());
  };
  return {{"iso", format("%Y-%m-%dT%H:%M:%SZ")}, {"utc", format("%Y-%m-%d %H:%M UTC")}};
}

View ProgressOf(const v1::Progress& progress) {
  return {{"activity", progress.activity()},
          {"done", progress.done()},
          {"total", progress.total() > 0 ? View(progress.total()) : View()}};
}

View LabelsOf(const LabelMap& labels) {
  View list = View::array();
  for (const auto& [name, value] : std::map(labels.begin(), labels.end()))
    list.push_back({{"name", name}, {"value", value}});
  return list;
}

View OriginOf(const LabelMap& labels) {
  constexpr size_t kDigitsShown = 10;
  const auto label = [&](const char* name) { return labels.contains(name) ? labels.at(name) : ""; };
  const std::string commit = label("commit");
  const bool is_hash = std::ranges::all_of(commit, absl::ascii_isxdigit);
  return {{"commit", is_hash ? commit.substr(0, kDigitsShown) : commit},
          {"branch", label("branch")},
          {"pull_request", label("pull_request")}};
}

View SummaryOf(const v1::Run& run) {
  const v1::Comparison& request = run.comparison();
  return {{"id", run.run_id()},
          {"badge", BadgeOf(run)},
          {"subject", SubjectOf(request)},
          {"sides", std::vector(request.backends().begin(), request.backends().end())},
          {"suite", request.suite()},
          {"case", request.case_name()},
          {"seed", request.seed()},
          {"has_planted_fault", !request.inject().empty()},
          {"reason", run.reason()},
          {"origin", OriginOf(request.labels())},
          {"when", TimeOf(run.has_ended() ? run.ended() : run.submitted())},
          {"progress", run.has_ended() ? View() : ProgressOf(run.progress())}};
}

View OptionsOf(const std::vector<std::pair<std::string, std::string>>& options,
               const std::string& chosen) {
  View list = View::array();
  for (const auto& [value, text] : options)
    list.push_back({{"value", value}, {"text", text}, {"is_chosen", value == chosen}});
  return list;
}

absl::Status ReadLabelFilter(const UrlFields& query, LabelMap& labels) {
  for (const absl::string_view entry :
       absl::StrSplit(query.Get("label"), ',', absl::SkipWhitespace())) {
    const std::vector<std::string> both =
        absl::StrSplit(absl::StripAsciiWhitespace(entry), absl::MaxSplits('=', 1));
    if (both.size() < 2) return Refusal("'", entry, "' is not NAME=VALUE, such as branch=main");
    labels[both[0]] = both[1];
  }
  return absl::OkStatus();
}

View PagingOf(const UrlFields& query, const std::string& next_page_token) {
  UrlFields filters = query;
  std::erase_if(filters.pairs, [](const auto& pair) {
    return pair.first == "page" || pair.first == "token" || pair.first == "ticket";
  });
  View paging = {{"is_filtered", !filters.Encode().empty()},
                 {"newest", query.Get("page").empty() ? "" : "?" + filters.Encode()}};
  filters.pairs.emplace_back("page", next_page_token);
  paging["older"] = next_page_token.empty() ? "" : "?" + filters.Encode();
  return paging;
}

std::string DiffLink(const std::string& before, const std::string& after) {
  return "diff?" + UrlFields{{{"before", before}, {"after", after}}}.Encode();
}

}  // namespace zooparity
