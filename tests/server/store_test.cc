#include <sqlite3.h>

#include "absl/strings/str_cat.h"
#include "server/rpc/report_parts.h"
#include "server/runs/run_store.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;

v1::Run RunNamed(const std::string& id, bool ended = true) {
  v1::Run run;
  run.set_run_id(id);
  if (ended) run.mutable_ended()->set_seconds(1);
  return run;
}

std::vector<std::string> Ids(const absl::StatusOr<std::vector<v1::Run>>& runs) {
  std::vector<std::string> ids;
  for (const v1::Run& run : runs.value()) ids.push_back(run.run_id());
  return ids;
}

TEST(RunStore, ListsNewestFirstInPagesAndKeepsAnUpdatedRunInItsPlace) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt));
  for (const char* id : {"b", "c", "a", "d"}) ASSERT_OK(store->Save(RunNamed(id, false)));
  ASSERT_OK(store->Save(RunNamed("c")));
  EXPECT_THAT(Ids(store->List("", 2)), ElementsAre("d", "a"));
  EXPECT_THAT(Ids(store->List("a", 5)), ElementsAre("c", "b"));
  EXPECT_THAT(Ids(store->ListUnended()), ElementsAre("b", "a", "d"));
}

TEST(RunStore, InMemoryForgetsOnlyOldRunsThatHaveEnded) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt));
  ASSERT_OK(store->Save(RunNamed("waiting", false)));
  for (int i = 0; i <= RunStore::kRunsKeptInMemory; ++i)
    ASSERT_OK(store->Save(RunNamed(absl::StrCat(i))));
  EXPECT_TRUE(absl::IsNotFound(store->Load("0").status()));
  ASSERT_OK(store->Load("1"));
  ASSERT_OK(store->Load("waiting"));
}

TEST(RunStore, RefusesTheFolderOfALaterRelease) {
  const ScratchFolder folder;
  sqlite3* database = nullptr;
  ASSERT_EQ(sqlite3_open((folder / "runs.sqlite").c_str(), &database), SQLITE_OK);
  ASSERT_EQ(sqlite3_exec(database, "PRAGMA user_version = 99", nullptr, nullptr, nullptr),
            SQLITE_OK);
  sqlite3_close(database);
  EXPECT_THAT(RunStore::Open(folder.path()), IsRefusedWith("a later release"));
}

TEST(RunStore, LeavesAFileThatIsNoDatabaseAsItIs) {
  const ScratchFolder folder;
  const std::string text(2000, 'x');
  folder.Write("runs.sqlite", text);
  EXPECT_THAT(RunStore::Open(folder.path()), IsRefusedWith("not a database"));
  EXPECT_EQ(folder.Read("runs.sqlite"), text);
}

TEST(ReportParts, MergeBackIntoTheReport) {
  v1::Report report;
  report.set_verdict(v1::VERDICT_FAIL);
  report.add_sides()->add_losses(1.5);
  for (int i = 0; i < 100; ++i) {
    report.add_findings()->set_layer(absl::StrCat("finding", i));
    report.add_divergences()->set_layer(absl::StrCat("divergence", i));
    report.add_audits()->set_layer(absl::StrCat("audit", i));
  }
  const std::vector<v1::Report> parts = SplitReport(report, 200);
  EXPECT_EQ(parts.front().verdict(), v1::VERDICT_FAIL);
  v1::Report merged;
  for (const v1::Report& part : parts) {
    EXPECT_LT(part.ByteSizeLong(), 300);
    merged.MergeFrom(part);
  }
  EXPECT_EQ(merged.DebugString(), report.DebugString());
}

}  // namespace
}  // namespace zooparity
