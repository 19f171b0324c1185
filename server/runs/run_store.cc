#include "server/runs/run_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

absl::StatusOr<Descriptor> Claim(const std::filesystem::path& folder) {
  const auto refuse = [&](const std::string& problem) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use the state folder ", folder.string(), ": ", problem));
  };
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return refuse(error.message());
  Descriptor lock(open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  if (!lock.valid()) return refuse(std::generic_category().message(errno));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return refuse("another server is using it");
  return lock;
}

template <typename Message>
absl::StatusOr<std::vector<Message>> Parse(const absl::StatusOr<std::vector<std::string>>& rows) {
  RETURN_IF_ERROR(rows.status());
  std::vector<Message> messages;
  for (const std::string& row : *rows) {
    if (!messages.emplace_back().ParseFromString(row))
      return absl::DataLossError("a stored run is damaged");
  }
  return messages;
}

template <typename Message>
absl::StatusOr<Message> ParseOne(const absl::StatusOr<std::vector<std::string>>& rows,
                                 const std::string& run_id) {
  ASSIGN_OR_RETURN(std::vector<Message> messages, Parse<Message>(rows));
  if (messages.empty()) return absl::NotFoundError(absl::StrCat("there is no run '", run_id, "'"));
  return std::move(messages.front());
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunStore>> RunStore::Open(
    const std::optional<std::filesystem::path>& folder) {
  Descriptor lock;
  if (folder) {
    ASSIGN_OR_RETURN(lock, Claim(*folder));
  }
  const std::string path = folder ? (*folder / "runs.sqlite").string() : ":memory:";
  std::unique_ptr<RunStore> store(new RunStore(std::move(lock), path));
  if (const absl::Status status = store->CreateSchema(); !status.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("cannot use ", path, ": ", status.message()));
  }
  return store;
}

RunStore::RunStore(Descriptor lock, const std::string& path)
    : lock_(std::move(lock)), database_(path, "runs") {}

absl::Status RunStore::CreateSchema() {
  ASSIGN_OR_RETURN(const std::vector<std::string> version, database_.Query("PRAGMA user_version"));
  if (std::stoi(version.at(0)) > kSchemaVersion) {
    return absl::FailedPreconditionError("a later release of zooparity wrote it");
  }
  // `run` and `report` are the API's messages. The report is last, so that listing never reads it.
  RETURN_IF_ERROR(database_
                      .Query(R"(CREATE TABLE IF NOT EXISTS runs (
      sequence INTEGER PRIMARY KEY AUTOINCREMENT,
      run_id BLOB NOT NULL UNIQUE,
      ended INTEGER NOT NULL,
      run BLOB NOT NULL,
      report BLOB NOT NULL))")
                      .status());
  RETURN_IF_ERROR(database_
                      .Query(R"(CREATE TABLE IF NOT EXISTS reproducers (
      run_id BLOB NOT NULL,
      name BLOB NOT NULL,
      file BLOB NOT NULL,
      UNIQUE (run_id, name)))")
                      .status());
  return database_.Query(absl::StrCat("PRAGMA user_version = ", kSchemaVersion).c_str()).status();
}

absl::Status RunStore::Save(const v1::Run& run, const v1::Report* report) {
  RETURN_IF_ERROR(
      database_
          .Query(R"(INSERT INTO runs (run_id, ended, run, report) VALUES (?1, ?2, ?3, ?4)
                           ON CONFLICT (run_id) DO UPDATE SET ended = ?2, run = ?3, report = ?4)",
                 {run.run_id(), int64_t{run.has_ended()}, run.SerializeAsString(),
                  report == nullptr ? "" : report->SerializeAsString()})
          .status());
  if (lock_.valid()) return absl::OkStatus();
  return database_
      .Query(R"(DELETE FROM runs WHERE sequence IN
                    (SELECT sequence FROM runs WHERE ended ORDER BY sequence DESC LIMIT -1 OFFSET ?))",
             {int64_t{kRunsKeptInMemory}})
      .status();
}

absl::StatusOr<v1::Run> RunStore::Load(const std::string& run_id) {
  return ParseOne<v1::Run>(database_.Query("SELECT run FROM runs WHERE run_id = ?", {run_id}),
                           run_id);
}

absl::StatusOr<v1::Report> RunStore::LoadReport(const std::string& run_id) {
  return ParseOne<v1::Report>(database_.Query("SELECT report FROM runs WHERE run_id = ?", {run_id}),
                              run_id);
}

absl::Status RunStore::SaveReproducer(const std::string& run_id, const std::string& name,
                                      const std::string& file) {
  RETURN_IF_ERROR(
      database_.Query("INSERT INTO reproducers VALUES (?, ?, ?)", {run_id, name, file}).status());
  if (lock_.valid()) return absl::OkStatus();
  return database_
      .Query(R"(DELETE FROM reproducers WHERE rowid IN (SELECT id FROM
      (SELECT id, sum(bytes) OVER (ORDER BY id DESC) AS with_newer FROM
        (SELECT rowid AS id, length(file) AS bytes FROM reproducers))
      WHERE with_newer > ?))",
             {kReproducerBytesKeptInMemory})
      .status();
}

absl::StatusOr<std::string> RunStore::LoadReproducer(const std::string& run_id,
                                                     const std::string& name) {
  ASSIGN_OR_RETURN(std::vector<std::string> files,
                   database_.Query("SELECT file FROM reproducers WHERE run_id = ? AND name = ?",
                                   {run_id, name}));
  if (files.empty())
    return absl::NotFoundError(
        absl::StrCat("the server holds no reproducer '", name, "' of run '", run_id, "'"));
  return std::move(files.front());
}

absl::StatusOr<std::vector<v1::Run>> RunStore::List(const std::string& after, int count) {
  return Parse<v1::Run>(database_.Query(R"(SELECT run FROM runs
      WHERE length(?1) = 0 OR sequence < (SELECT sequence FROM runs WHERE run_id = ?1)
      ORDER BY sequence DESC LIMIT ?2)",
                                        {after, int64_t{count}}));
}

absl::StatusOr<std::vector<v1::Run>> RunStore::ListUnended() {
  return Parse<v1::Run>(database_.Query("SELECT run FROM runs WHERE NOT ended ORDER BY sequence"));
}

}  // namespace zooparity
