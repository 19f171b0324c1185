#include "server/runs/run_tables.h"

#include <google/protobuf/util/time_util.h>

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/clock.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

using google::protobuf::util::TimeUtil;
using Rows = absl::StatusOr<std::vector<std::string>>;

template <typename Message>
absl::StatusOr<std::vector<Message>> Parse(const Rows& rows) {
  RETURN_IF_ERROR(rows.status());
  std::vector<Message> messages;
  for (const std::string& row : *rows) {
    if (!messages.emplace_back().ParseFromString(row))
      return absl::DataLossError("a stored run is damaged");
  }
  return messages;
}

template <typename Message>
absl::StatusOr<Message> ParseOne(const Rows& rows, const std::string& id) {
  ASSIGN_OR_RETURN(std::vector<Message> messages, Parse<Message>(rows));
  if (messages.empty()) return absl::NotFoundError(absl::StrCat("there is no run '", id, "'"));
  return std::move(messages.front());
}

std::string VerdictTag(const std::string& outcome) { return "verdict=" + outcome; }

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

}  // namespace

absl::Status RunTables::Migrate() {
  ASSIGN_OR_RETURN(const std::vector<std::string> rows, database_.Query("PRAGMA user_version"));
  const int version = std::stoi(rows.at(0));
  if (version > kSchemaVersion)
    return absl::FailedPreconditionError("a later release of zooparity wrote it");
  // Otherwise forgetting a run would need as much free space as the run took.
  RETURN_IF_ERROR(database_.Execute("PRAGMA secure_delete = OFF"));
  if (version == kSchemaVersion) return absl::OkStatus();
  // The file then shrinks when runs are forgotten. It can be set only on a new one.
  if (version == 0) RETURN_IF_ERROR(database_.Execute("PRAGMA auto_vacuum = FULL"));
  return database_.Transact([&] {
    RETURN_IF_ERROR(CreateVersion1());
    RETURN_IF_ERROR(UpgradeToVersion2());
    return database_.Execute(absl::StrCat("PRAGMA user_version = ", kSchemaVersion));
  });
}

absl::Status RunTables::CreateVersion1() {
  // `run` and `report` are the API's messages. The report is last, so that listing never reads it.
  RETURN_IF_ERROR(database_.Execute(R"(CREATE TABLE IF NOT EXISTS runs (
      sequence INTEGER PRIMARY KEY AUTOINCREMENT,
      run_id BLOB NOT NULL UNIQUE,
      ended INTEGER NOT NULL,
      run BLOB NOT NULL,
      report BLOB NOT NULL))"));
  return database_.Execute(R"(CREATE TABLE IF NOT EXISTS reproducers (
      run_id BLOB NOT NULL,
      name BLOB NOT NULL,
      file BLOB NOT NULL,
      UNIQUE (run_id, name)))");
}

absl::Status RunTables::UpgradeToVersion2() {
  // `ended_at` is in microseconds since 1970, and `submission` is the SubmitRunRequest.
  for (const char* statement : {
           R"(CREATE TABLE details (
      run_id BLOB PRIMARY KEY,
      request_id BLOB UNIQUE,
      tracked INTEGER NOT NULL,
      ended_at INTEGER,
      series BLOB,
      submission BLOB NOT NULL))",
           "CREATE INDEX details_by_end ON details (ended_at)",
           "CREATE TABLE tags (tag BLOB NOT NULL, run_id BLOB NOT NULL, UNIQUE (tag, run_id))",
           "CREATE INDEX tags_by_run ON tags (run_id)",
           "CREATE TABLE totals (name BLOB PRIMARY KEY, value INTEGER NOT NULL)"}) {
    RETURN_IF_ERROR(database_.Execute(statement));
  }
  ASSIGN_OR_RETURN(const std::vector<v1::Run> runs,
                   Parse<v1::Run>(database_.Query("SELECT run FROM runs")));
  for (const v1::Run& run : runs) {
    v1::SubmitRunRequest submission;
    *submission.mutable_comparison() = run.comparison();
    RETURN_IF_ERROR(Index(run, submission));
    if (!run.has_ended()) continue;
    ASSIGN_OR_RETURN(const v1::Report report, LoadReport(run.run_id()));
    RETURN_IF_ERROR(IndexEnd(run, TotalsOf(run, &report)));
  }
  return absl::OkStatus();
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
  for (const auto& [name, value] : totals) {
    RETURN_IF_ERROR(database_.Execute(
        "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = value + ?2",
        {name, value}));
  }
  return database_.Execute("INSERT INTO tags VALUES (?, ?)",
                           {VerdictTag(OutcomeName(run)), run.run_id()});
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
        "DELETE FROM reproducers WHERE run_id = ? AND CAST(name AS TEXT) GLOB '/*'",
        {run.run_id()}));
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
  return database_.Execute("REPLACE INTO reproducers VALUES (?, ?, ?)", {run_id, name, file});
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
  if (retention.days > 0) {
    const int64_t oldest = TimeUtil::TimestampToMicroseconds(Now()) -
                           std::chrono::microseconds(std::chrono::days(retention.days)).count();
    ASSIGN_OR_RETURN(const std::vector<std::string> old,
                     database_.Query("SELECT run_id FROM details WHERE ended_at < ?", {oldest}));
    for (const std::string& run_id : old) RETURN_IF_ERROR(Forget(run_id));
  }
  if (retention.reproducer_bytes == 0) return absl::OkStatus();
  return database_.Execute(R"(DELETE FROM reproducers WHERE rowid IN (SELECT id FROM
      (SELECT id, sum(bytes) OVER (ORDER BY id DESC) AS with_newer FROM
        (SELECT rowid AS id, length(file) AS bytes FROM reproducers))
      WHERE with_newer > ?))",
                           {retention.reproducer_bytes});
}

absl::Status RunTables::Forget(const std::string& run_id) {
  return database_.Transact([&] {
    for (const char* table : {"runs", "reproducers", "details", "tags"})
      RETURN_IF_ERROR(
          database_.Execute(absl::StrCat("DELETE FROM ", table, " WHERE run_id = ?"), {run_id}));
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Run> RunTables::Load(const std::string& run_id) {
  return ParseOne<v1::Run>(database_.Query("SELECT run FROM runs WHERE run_id = ?", {run_id}),
                           run_id);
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
  return ParseOne<v1::Report>(database_.Query("SELECT report FROM runs WHERE run_id = ?", {run_id}),
                              run_id);
}

absl::StatusOr<std::string> RunTables::LoadReproducer(const std::string& run_id,
                                                      const std::string& name) {
  ASSIGN_OR_RETURN(std::vector<std::string> files,
                   database_.Query("SELECT file FROM reproducers WHERE run_id = ? AND name = ?",
                                   {run_id, name}));
  if (files.empty()) {
    return absl::NotFoundError(
        absl::StrCat("the server holds no reproducer '", name, "' of run '", run_id, "'"));
  }
  return std::move(files.front());
}

absl::StatusOr<std::vector<v1::Run>> RunTables::List(const v1::ListRunsRequest& request,
                                                     int count) {
  std::vector<std::string> tags = TagsOf(request);
  if (!request.verdict().empty()) tags.push_back(VerdictTag(request.verdict()));
  std::string sql = "SELECT run FROM runs WHERE 1";
  std::vector<Database::Value> values(tags.begin(), tags.end());
  for (size_t i = 0; i < tags.size(); ++i)
    sql += " AND run_id IN (SELECT run_id FROM tags WHERE tag = ?)";
  if (!request.page_token().empty()) {
    sql += " AND sequence < (SELECT sequence FROM runs WHERE run_id = ?)";
    values.emplace_back(request.page_token());
  }
  values.emplace_back(count);
  return Parse<v1::Run>(database_.Query(sql + " ORDER BY sequence DESC LIMIT ?", values));
}

absl::StatusOr<std::vector<v1::Run>> RunTables::ListUnended() {
  return Parse<v1::Run>(database_.Query("SELECT run FROM runs WHERE NOT ended ORDER BY sequence"));
}

absl::StatusOr<std::vector<v1::Run>> RunTables::ListLatest(bool tracked, int count) {
  return Parse<v1::Run>(database_.Query(
      absl::StrCat("SELECT run FROM (", kLatestOfEachSeries,
                   " ORDER BY latest DESC LIMIT ?2) JOIN runs USING (run_id) ORDER BY latest"),
      {int64_t{tracked}, int64_t{count}}));
}

absl::StatusOr<Totals> RunTables::LoadTotals() {
  ASSIGN_OR_RETURN(const std::vector<std::string> rows,
                   database_.Query("SELECT value || ' ' || name FROM totals"));
  Totals totals;
  for (const std::string& row : rows) totals[row.substr(row.find(' ') + 1)] = std::stoll(row);
  return totals;
}

}  // namespace zooparity
