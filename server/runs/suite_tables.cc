#include "server/runs/suite_tables.h"

#include <google/protobuf/util/time_util.h>

#include <array>
#include <set>

#include "server/runs/stored_messages.h"

namespace zooparity {
namespace {

constexpr std::array kStatements = {
    // `suite` is a SuiteRun, and `ended_at` is in microseconds since 1970.
    R"(CREATE TABLE IF NOT EXISTS suites (
      sequence INTEGER PRIMARY KEY AUTOINCREMENT,
      suite_id BLOB NOT NULL UNIQUE,
      request_key BLOB NOT NULL,
      ended_at INTEGER,
      suite BLOB NOT NULL))",
    "CREATE INDEX IF NOT EXISTS suites_by_key ON suites (request_key)",
    "CREATE INDEX IF NOT EXISTS suites_by_end ON suites (ended_at)",
    // A RunSuiteRequest. It is kept apart, since changing a row writes all of it again.
    "CREATE TABLE IF NOT EXISTS suite_plans (suite_id BLOB PRIMARY KEY, plan BLOB NOT NULL)",
    // `ended` is an EndedCase.
    R"(CREATE TABLE IF NOT EXISTS suite_cases (
      suite_id BLOB NOT NULL,
      position INTEGER NOT NULL,
      ended BLOB NOT NULL,
      UNIQUE (suite_id, position)))"};

}  // namespace

absl::Status SuiteTables::Open() {
  ASSIGN_OR_RETURN(has_tables_,
                   database_.Number("SELECT count(*) FROM sqlite_master WHERE name = 'suites'"));
  return absl::OkStatus();
}

Rows SuiteTables::Select(const std::string& sql, const std::vector<Database::Value>& values) {
  return has_tables_ ? database_.Query(sql, values) : std::vector<std::string>();
}

absl::Status SuiteTables::Add(const v1::SuiteRun& suite, const std::string& key,
                              const v1::RunSuiteRequest& plan) {
  RETURN_IF_ERROR(database_.Transact([&] {
    for (const char* statement : kStatements) RETURN_IF_ERROR(database_.Execute(statement));
    RETURN_IF_ERROR(
        database_.Execute("INSERT INTO suites (suite_id, request_key, suite) VALUES (?, ?, ?)",
                          {suite.suite_id(), key, suite.SerializeAsString()}));
    return database_.Execute("INSERT INTO suite_plans VALUES (?, ?)",
                             {suite.suite_id(), plan.SerializeAsString()});
  }));
  has_tables_ = true;
  return absl::OkStatus();
}

absl::Status SuiteTables::Update(const v1::SuiteRun& suite) {
  return database_.Execute(
      "UPDATE suites SET suite = ?, ended_at = nullif(?, 0) WHERE suite_id = ?",
      {suite.SerializeAsString(),
       google::protobuf::util::TimeUtil::TimestampToMicroseconds(suite.ended()), suite.suite_id()});
}

absl::Status SuiteTables::AddCase(const std::string& suite_id, const v1::EndedCase& ended) {
  return database_.Execute("INSERT OR IGNORE INTO suite_cases VALUES (?, ?, ?)",
                           {suite_id, int64_t{ended.index()}, ended.SerializeAsString()});
}

absl::Status SuiteTables::Prune(int64_t oldest, int64_t count) {
  ASSIGN_OR_RETURN(const std::vector<std::string> surplus,
                   Select(R"(SELECT suite_id FROM suites WHERE ended_at < ?1 OR (?2 > 0 AND
          sequence IN (SELECT sequence FROM suites WHERE ended_at NOT NULL
                       ORDER BY ended_at DESC LIMIT -1 OFFSET ?2)))",
                          {oldest, count}));
  for (const std::string& suite_id : surplus) {
    RETURN_IF_ERROR(database_.Delete([&] {
      for (const char* table : {"suites", "suite_plans", "suite_cases"})
        RETURN_IF_ERROR(database_.Execute(
            absl::StrCat("DELETE FROM ", table, " WHERE suite_id = ?"), {suite_id}));
      return absl::OkStatus();
    }));
    RETURN_IF_ERROR(database_.Shrink());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::SuiteRun> SuiteTables::Load(const std::string& suite_id) {
  return ParseOne<v1::SuiteRun>(Select("SELECT suite FROM suites WHERE suite_id = ?", {suite_id}),
                                suite_id, "suite");
}

absl::StatusOr<v1::SuiteRun> SuiteTables::LoadByKey(const std::string& key) {
  return ParseOne<v1::SuiteRun>(
      Select("SELECT suite FROM suites WHERE request_key = ? ORDER BY sequence DESC LIMIT 1",
             {key}),
      key, "suite");
}

absl::StatusOr<v1::RunSuiteRequest> SuiteTables::LoadPlan(const std::string& suite_id) {
  return ParseOne<v1::RunSuiteRequest>(
      Select("SELECT plan FROM suite_plans WHERE suite_id = ?", {suite_id}), suite_id, "suite");
}

absl::StatusOr<std::vector<v1::EndedCase>> SuiteTables::LoadCases(const std::string& suite_id) {
  ASSIGN_OR_RETURN(
      std::vector<v1::EndedCase> cases,
      Parse<v1::EndedCase>(Select(
          "SELECT ended FROM suite_cases WHERE suite_id = ? ORDER BY position", {suite_id})));
  while (!cases.empty() && cases.back().index() >= std::ssize(cases)) cases.pop_back();
  return cases;
}

absl::StatusOr<std::vector<v1::SuiteRun>> SuiteTables::List(const std::string& after, int count) {
  return Parse<v1::SuiteRun>(Select(R"(SELECT suite FROM suites WHERE sequence <
          iif(length(?1) = 0, 1e18, (SELECT sequence FROM suites WHERE suite_id = ?1))
          ORDER BY sequence DESC LIMIT ?2)",
                                    {after, int64_t{count}}));
}

absl::StatusOr<std::vector<v1::SuiteRun>> SuiteTables::ListUnended() {
  return Parse<v1::SuiteRun>(
      Select("SELECT suite FROM suites WHERE ended_at IS NULL ORDER BY sequence"));
}

std::vector<std::string> UploadsOf(const v1::Suite& suite) {
  std::set<std::string> uploads;
  for (const v1::Comparison& each : suite.cases()) {
    for (const auto& [path, upload] : each.uploads()) uploads.insert(upload);
  }
  return {uploads.begin(), uploads.end()};
}

}  // namespace zooparity
