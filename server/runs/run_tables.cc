#include "server/runs/run_tables.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/clock.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/verdict/gate.h"
#include "server/runs/stored_messages.h"

namespace zooparity {
namespace {

using google::protobuf::util::TimeUtil;

std::string VerdictTag(const std::string& outcome) { return "verdict=" + outcome; }

constexpr std::string_view kGateTag = "gate=";
std::string GateTag(v1::Gate gate) { return std::string(kGateTag) + v1::Gate_Name(gate); }

constexpr const char* kDroppedTag = "reproducers=dropped";

// As far as the gate has a bearing on it.
bool Matches(const v1::Run& run, const v1::ListRunsRequest& request) {
  return (request.gate() == v1::GATE_UNSPECIFIED || run.gate() == request.gate()) &&
         (request.verdict().empty() || OutcomeName(run) == request.verdict());
}

// A condition on the table `reproducers`.
constexpr const char* kIsPart = "CAST(name AS TEXT) GLOB '/*'";

// What runs can be listed by. A Comparison and a ListRunsRequest name these fields alike.
template <typename Message>
std::vector<std::string> TagsOf(const Message& message) {
  std::vector<std::string> tags;
  if (!message.model().empty()) tags.push_back("model=" + ModelName(message.model()));
  if (!message.suite().empty()) tags.push_back("suite=" + message.suite());
  for (const auto& [name, value] : message.labels())
    tags.push_back(absl::StrCat("label", name.size(), ":", name, "=", value));
  return tags;
}

// A run takes the place of an earlier one of the same series in the gauges. One with no verdict
// clears no fault, and is thus kept apart. Empty for a run that sets no gauge.
std::string SeriesOf(const v1::Run& run) {
  const v1::Comparison& request = run.comparison();
  if (request.model().empty()) return "";
  return absl::StrCat(
      run.tracked() ? absl::StrCat(request.suite(), "\n", request.case_name(), "\n", request.seed())
                    : "",
      "\n", ModelName(request.model()), "\n", absl::StrJoin(request.backends(), "\n"),
      run.gate() == v1::GATE_NO_VERDICT ? "\n" : "");
}

// SQLite takes the other columns of a row with max() from the row that has the maximum.
constexpr const char* kLatestOfEachSeries = R"(SELECT run_id, max(ended_at) AS latest FROM details
    WHERE series NOT NULL AND tracked = ?1 GROUP BY series)";

// The bounds of the series that begin with these lines.
std::pair<std::string, std::string> SeriesRange(const std::string& lines) {
  return {lines + '\n', lines + static_cast<char>('\n' + 1)};
}

}  // namespace

absl::Status RunTables::Open() {
  RETURN_IF_ERROR(OpenRunSchema(database_));
  return suites_.Open();
}

absl::Status RunTables::Index(const v1::Run& run, const v1::SubmitRunRequest& submission) {
  for (const std::string& tag : TagsOf(run.comparison()))
    RETURN_IF_ERROR(database_.Execute("INSERT INTO tags VALUES (?, ?)", {tag, run.run_id()}));
  return database_.Execute(
      "INSERT INTO details (run_id, request_id, tracked, submission) VALUES (?, nullif(?, x''), ?, "
      "?)",
      {run.run_id(), submission.request_id(), int64_t{run.tracked()},
       submission.SerializeAsString()});
}

absl::Status RunTables::IndexEnd(const v1::Run& run, const Totals& totals) {
  ASSIGN_OR_RETURN(const std::vector<std::string> changed,
                   database_.Query(R"(UPDATE details SET ended_at = ?, series = nullif(?, x'')
          WHERE run_id = ? AND ended_at IS NULL RETURNING 1)",
                                   {TimeUtil::TimestampToMicroseconds(run.ended()), SeriesOf(run),
                                    run.run_id()}));
  if (changed.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(Count(totals));
  if (run.gate() != v1::GATE_UNSPECIFIED) RETURN_IF_ERROR(Tag(run.run_id(), GateTag(run.gate())));
  return Tag(run.run_id(), VerdictTag(OutcomeName(run)));
}

absl::Status RunTables::Count(const Totals& totals) {
  for (const auto& [name, value] : totals) {
    RETURN_IF_ERROR(database_.Execute(
        "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = value + ?2",
        {name, value}));
  }
  return absl::OkStatus();
}

absl::Status RunTables::Tag(const std::string& run_id, const std::string& tag) {
  return database_.Execute(
      "INSERT OR IGNORE INTO tags SELECT ?, run_id FROM details WHERE run_id = ?", {tag, run_id});
}

absl::Status RunTables::Add(const v1::Run& run, const v1::SubmitRunRequest& submission) {
  return database_.Transact([&] {
    RETURN_IF_ERROR(
        database_.Execute("INSERT INTO runs (run_id, ended, run, report) VALUES (?, 0, ?, x'')",
                          {run.run_id(), run.SerializeAsString()}));
    return Index(run, submission);
  });
}

absl::Status RunTables::Update(const v1::Run& run) {
  return database_.Execute("UPDATE runs SET run = ? WHERE run_id = ?",
                           {run.SerializeAsString(), run.run_id()});
}

absl::Status RunTables::End(const v1::Run& run, const v1::Report* report, const Totals& totals) {
  return database_.Transact([&] {
    RETURN_IF_ERROR(
        database_.Execute("UPDATE runs SET ended = 1, run = ?, report = ? WHERE run_id = ?",
                          {run.SerializeAsString(),
                           report == nullptr ? "" : report->SerializeAsString(), run.run_id()}));
    RETURN_IF_ERROR(database_.Execute(
        absl::StrCat("DELETE FROM reproducers WHERE run_id = ? AND ", kIsPart), {run.run_id()}));
    return IndexEnd(run, totals);
  });
}

// Among the run's files, under a name that no reproducer can have.
absl::Status RunTables::AddPart(const std::string& run_id, const std::string& name,
                                const std::string& bytes) {
  return AddReproducer(run_id, "/" + name, bytes);
}

absl::StatusOr<std::string> RunTables::LoadPart(const std::string& run_id,
                                                const std::string& name) {
  return LoadReproducer(run_id, "/" + name);
}

// A run that is started again saves its reproducers again.
absl::Status RunTables::AddReproducer(const std::string& run_id, const std::string& name,
                                      const std::string& file) {
  // In one commit, the journal would hold all of the old file.
  RETURN_IF_ERROR(
      database_.Execute("DELETE FROM reproducers WHERE run_id = ? AND name = ?", {run_id, name}));
  return database_.Execute("INSERT INTO reproducers VALUES (?, ?, ?)", {run_id, name, file});
}

absl::Status RunTables::Prune(const Retention& retention) {
  if (retention.runs > 0) {
    ASSIGN_OR_RETURN(const std::vector<std::string> surplus,
                     database_.Query(absl::StrCat(R"(SELECT run_id FROM details
            WHERE ended_at NOT NULL AND run_id NOT IN (SELECT run_id FROM ()",
                                                  kLatestOfEachSeries,
                                                  ")) ORDER BY ended_at DESC LIMIT -1 OFFSET ?2"),
                                     {int64_t{1}, retention.runs}));
    for (const std::string& run_id : surplus) RETURN_IF_ERROR(Forget(run_id));
  }
  int64_t oldest = 0;
  if (retention.days > 0) {
    oldest = TimeUtil::TimestampToMicroseconds(Now()) -
             std::chrono::microseconds(std::chrono::days(retention.days)).count();
    ASSIGN_OR_RETURN(const std::vector<std::string> old,
                     database_.Query("SELECT run_id FROM details WHERE ended_at < ?", {oldest}));
    for (const std::string& run_id : old) RETURN_IF_ERROR(Forget(run_id));
  }
  return suites_.Prune(oldest, retention.runs);
}

absl::Status RunTables::DropReproducers(const std::string& run_id) {
  return database_.Delete([&] {
    RETURN_IF_ERROR(database_.Execute(
        absl::StrCat("DELETE FROM reproducers WHERE run_id = ? AND NOT ", kIsPart), {run_id}));
    RETURN_IF_ERROR(Count({{kDroppedReproducersTotal, 1}}));
    return Tag(run_id, kDroppedTag);
  });
}

absl::StatusOr<int64_t> RunTables::Shrink() {
  ASSIGN_OR_RETURN(const int64_t before, database_.Bytes());
  RETURN_IF_ERROR(database_.Shrink());
  ASSIGN_OR_RETURN(const int64_t after, database_.Bytes());
  return before - after;
}

absl::StatusOr<std::vector<RunTables::Reproducers>> RunTables::OldestReproducers(int64_t bytes) {
  std::vector<Reproducers> oldest;
  std::set<std::string> seen;
  for (int64_t row = 0;;) {
    ASSIGN_OR_RETURN(const std::vector<std::string> next,
                     database_.Query(R"(SELECT reproducers.rowid || ' ' || run_id FROM reproducers
            CROSS JOIN details USING (run_id) WHERE reproducers.rowid > ? AND ended_at NOT NULL
            ORDER BY reproducers.rowid LIMIT 1)",
                                     {row}));
    if (next.empty()) break;
    row = std::stoll(next[0]);
    const std::string run_id = next[0].substr(next[0].find(' ') + 1);
    if (!seen.insert(run_id).second) continue;
    if (bytes <= 0) return oldest;
    ASSIGN_OR_RETURN(const int64_t own, ReproducerBytes(run_id));
    oldest.push_back({run_id, own});
    bytes -= own;
  }
  if (!oldest.empty()) oldest.back().are_latest = true;
  return oldest;
}

absl::StatusOr<int64_t> RunTables::ReproducerBytes(const std::string& run_id) {
  return database_.Number(
      absl::StrCat(
          "SELECT coalesce(sum(length(file)), 0) FROM reproducers WHERE run_id = ? AND NOT ",
          kIsPart),
      {run_id});
}

absl::StatusOr<int64_t> RunTables::ReproducerBytes() {
  return database_.Number("SELECT coalesce(sum(length(file)), 0) FROM reproducers");
}

absl::StatusOr<bool> RunTables::AreReproducersDropped(const std::string& run_id) {
  ASSIGN_OR_RETURN(
      const std::vector<std::string> rows,
      database_.Query("SELECT 1 FROM tags WHERE tag = ? AND run_id = ?", {kDroppedTag, run_id}));
  return !rows.empty();
}

absl::StatusOr<std::vector<std::string>> RunTables::UploadsOfUnended() {
  ASSIGN_OR_RETURN(const std::vector<v1::SubmitRunRequest> submissions,
                   Parse<v1::SubmitRunRequest>(
                       database_.Query("SELECT submission FROM details WHERE ended_at IS NULL")));
  std::vector<std::string> uploads;
  for (const v1::SubmitRunRequest& submission : submissions) {
    for (const auto& [path, upload] : submission.comparison().uploads()) uploads.push_back(upload);
  }
  ASSIGN_OR_RETURN(const std::vector<v1::SuiteRun> suites, suites_.ListUnended());
  for (const v1::SuiteRun& suite : suites) {
    ASSIGN_OR_RETURN(const v1::RunSuiteRequest plan, suites_.LoadPlan(suite.suite_id()));
    std::ranges::copy(UploadsOf(plan.suite()), std::back_inserter(uploads));
  }
  return uploads;
}

absl::Status RunTables::Forget(const std::string& run_id) {
  RETURN_IF_ERROR(database_.Delete([&] {
    for (const char* table : {"runs", "reproducers", "details", "tags"})
      RETURN_IF_ERROR(
          database_.Execute(absl::StrCat("DELETE FROM ", table, " WHERE run_id = ?"), {run_id}));
    return absl::OkStatus();
  }));
  return database_.Shrink();
}

absl::Status RunTables::FillIn(v1::Run& run) {
  ASSIGN_OR_RETURN(const std::vector<std::string> tags,
                   database_.Query("SELECT tag FROM tags WHERE run_id = ?", {run.run_id()}));
  for (const std::string& tag : tags) {
    if (tag == kDroppedTag) run.set_reproducers_dropped(true);
    if (v1::Gate gate{};
        tag.starts_with(kGateTag) && v1::Gate_Parse(tag.substr(kGateTag.size()), &gate))
      run.set_gate(gate);
  }
  if (run.has_ended() && run.gate() == v1::GATE_UNSPECIFIED) run.set_gate(GateOfOlderRun(run));
  return absl::OkStatus();
}

// A run from before there was a gate gets its own when it is first read. A migration would read
// every report before the server could start, and would fail on a full disk.
v1::Gate RunTables::GateOfOlderRun(const v1::Run& run) {
  const absl::StatusOr<v1::Report> report = LoadReport(run.run_id());
  if (!report.ok()) return v1::GATE_NO_VERDICT;
  const v1::Gate gate = report->run_id().empty() ? v1::GATE_NO_VERDICT : report->gate();
  Tag(run.run_id(), GateTag(gate)).IgnoreError();
  return gate;
}

absl::StatusOr<v1::Run> RunTables::Load(const std::string& run_id) {
  ASSIGN_OR_RETURN(v1::Run run,
                   ParseOne<v1::Run>(
                       database_.Query("SELECT run FROM runs WHERE run_id = ?", {run_id}), run_id));
  RETURN_IF_ERROR(FillIn(run));
  return run;
}

absl::StatusOr<v1::Run> RunTables::LoadByRequestId(const std::string& request_id) {
  return ParseOne<v1::Run>(
      database_.Query("SELECT run FROM details JOIN runs USING (run_id) WHERE request_id = ?",
                      {request_id}),
      request_id);
}

absl::StatusOr<v1::SubmitRunRequest> RunTables::LoadSubmission(const std::string& run_id) {
  return ParseOne<v1::SubmitRunRequest>(
      database_.Query("SELECT submission FROM details WHERE run_id = ?", {run_id}), run_id);
}

absl::StatusOr<v1::Report> RunTables::LoadReport(const std::string& run_id) {
  ASSIGN_OR_RETURN(
      v1::Report report,
      ParseOne<v1::Report>(database_.Query("SELECT report FROM runs WHERE run_id = ?", {run_id}),
                           run_id));
  if (!report.run_id().empty()) CompleteStoredReport(report);
  return report;
}

absl::StatusOr<std::string> RunTables::LoadReproducer(const std::string& run_id,
                                                      const std::string& name) {
  ASSIGN_OR_RETURN(std::vector<std::string> files,
                   database_.Query("SELECT file FROM reproducers WHERE run_id = ? AND name = ?",
                                   {run_id, name}));
  if (!files.empty()) return std::move(files.front());
  ASSIGN_OR_RETURN(const bool dropped, AreReproducersDropped(run_id));
  return absl::NotFoundError(
      dropped ? absl::StrCat("the server dropped the reproducers of run ", run_id,
                             " to free space; its report is kept")
              : absl::StrCat("the server holds no reproducer '", name, "' of run '", run_id, "'"));
}

absl::StatusOr<std::vector<v1::Run>> RunTables::List(const v1::ListRunsRequest& request,
                                                     int count) {
  // Only older runs that have not been read yet may turn out not to match.
  constexpr int kLeastCandidates = 200;
  const int wanted = std::max(count, kLeastCandidates);
  std::vector<v1::Run> runs;
  for (v1::ListRunsRequest rest = request;;) {
    ASSIGN_OR_RETURN(std::vector<v1::Run> candidates, ListByTags(rest, wanted));
    for (v1::Run& run : candidates) {
      if (std::ssize(runs) == count) return runs;
      rest.set_page_token(run.run_id());
      RETURN_IF_ERROR(FillIn(run));
      if (Matches(run, request)) runs.push_back(std::move(run));
    }
    if (std::ssize(candidates) < wanted) return runs;
  }
}

absl::StatusOr<std::vector<v1::Run>> RunTables::ListByTags(const v1::ListRunsRequest& request,
                                                           int count) {
  std::vector<std::string> tags = TagsOf(request);
  const std::string tagged = "SELECT run_id FROM tags WHERE tag = ?";
  std::vector<std::string> sets(tags.size(), tagged);
  if (request.verdict() == Name(v1::GATE_OVER_BUDGET) ||
      request.verdict() == Name(v1::VERDICT_INCONCLUSIVE)) {
    // An older run is tagged as a pass, whatever its gate.
    sets.push_back(absl::StrCat(tagged, " EXCEPT ", tagged, " UNION ", tagged));
    tags.insert(tags.end(), {VerdictTag(Name(v1::VERDICT_PASS)), GateTag(v1::GATE_PASSED),
                             VerdictTag(request.verdict())});
  } else if (!request.verdict().empty()) {
    sets.push_back(tagged);
    tags.push_back(VerdictTag(request.verdict()));
  }
  if (request.gate() != v1::GATE_UNSPECIFIED) {
    std::string& set = sets.emplace_back("SELECT run_id FROM details WHERE ended_at NOT NULL");
    for (int gate = v1::GATE_PASSED; gate <= v1::Gate_MAX; ++gate) {
      if (gate == request.gate()) continue;
      absl::StrAppend(&set, " EXCEPT ", tagged);
      tags.push_back(GateTag(static_cast<v1::Gate>(gate)));
    }
  }
  // By way of `sequence`, so that only the rows of the page are read.
  std::string sql = "SELECT run FROM runs WHERE 1";
  for (const std::string& set : sets)
    absl::StrAppend(&sql, " AND sequence IN (SELECT sequence FROM runs WHERE run_id IN (", set,
                    "))");
  std::vector<Database::Value> values(tags.begin(), tags.end());
  if (!request.page_token().empty()) {
    sql += " AND sequence < (SELECT sequence FROM runs WHERE run_id = ?)";
    values.emplace_back(request.page_token());
  }
  values.emplace_back(count);
  return Parse<v1::Run>(database_.Query(sql + " ORDER BY sequence DESC LIMIT ?", values));
}

// By way of an index, so that a start takes no longer with a long history.
absl::StatusOr<std::vector<v1::Run>> RunTables::ListUnended() {
  return Parse<v1::Run>(database_.Query(
      "SELECT run FROM details CROSS JOIN runs USING (run_id) WHERE ended_at IS NULL ORDER BY "
      "sequence"));
}

absl::StatusOr<std::vector<v1::Run>> RunTables::ListLatest(bool tracked, int count) {
  ASSIGN_OR_RETURN(
      std::vector<v1::Run> runs,
      Parse<v1::Run>(database_.Query(
          absl::StrCat("SELECT run FROM (", kLatestOfEachSeries,
                       " ORDER BY latest DESC LIMIT ?2) JOIN runs USING (run_id) ORDER BY latest"),
          {int64_t{tracked}, int64_t{count}})));
  for (v1::Run& run : runs) RETURN_IF_ERROR(FillIn(run));
  return runs;
}

absl::StatusOr<std::vector<v1::Run>> RunTables::ListOfCase(const std::string& suite,
                                                           const std::string& case_name,
                                                           int count) {
  const auto [from, to] = SeriesRange(absl::StrCat(suite, "\n", case_name));
  ASSIGN_OR_RETURN(std::vector<v1::Run> runs,
                   Parse<v1::Run>(database_.Query(R"(SELECT run FROM details
          CROSS JOIN runs USING (run_id) WHERE tracked AND series >= ? AND series < ?
          ORDER BY ended_at DESC LIMIT ?)",
                                                  {from, to, int64_t{count}})));
  // A name may itself have several lines.
  std::erase_if(runs, [&](const v1::Run& run) {
    return run.comparison().suite() != suite || run.comparison().case_name() != case_name;
  });
  for (v1::Run& run : runs) RETURN_IF_ERROR(FillIn(run));
  return runs;
}

absl::StatusOr<std::vector<v1::Run>> RunTables::ListLatestOfSuite(
    const std::string& suite, const std::string& branch, const std::string& except_commit) {
  const auto [from, to] = SeriesRange(suite);
  v1::ListRunsRequest on_branch;
  (*on_branch.mutable_labels())["branch"] = branch;
  v1::ListRunsRequest of_commit;
  (*of_commit.mutable_labels())["commit"] = except_commit;
  ASSIGN_OR_RETURN(std::vector<v1::Run> runs,
                   Parse<v1::Run>(database_.Query(
                       R"(SELECT run FROM (
            SELECT run_id, max(ended_at) AS latest FROM details
            WHERE tracked AND series >= ? AND series < ?
              AND run_id IN (SELECT run_id FROM tags WHERE tag = ?)
              AND run_id NOT IN (SELECT run_id FROM tags WHERE tag = ?) GROUP BY series)
          JOIN runs USING (run_id) ORDER BY latest DESC)",
                       {from, to, TagsOf(on_branch).front(), TagsOf(of_commit).front()})));
  for (v1::Run& run : runs) RETURN_IF_ERROR(FillIn(run));
  std::erase_if(runs, [&](const v1::Run& run) {
    return run.comparison().suite() != suite || run.gate() == v1::GATE_NO_VERDICT;
  });
  return runs;
}

absl::StatusOr<Totals> RunTables::LoadTotals() {
  ASSIGN_OR_RETURN(const std::vector<std::string> rows,
                   database_.Query("SELECT value || ' ' || name FROM totals"));
  Totals totals;
  for (const std::string& row : rows) totals[row.substr(row.find(' ') + 1)] = std::stoll(row);
  return totals;
}

}  // namespace zooparity
