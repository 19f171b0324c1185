#include <google/protobuf/util/time_util.h>
#include <sqlite3.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/base/clock.h"
#include "core/base/status_macros.h"
#include "server/rpc/report_parts.h"
#include "server/runs/request_files.h"
#include "server/runs/run_store.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;

using google::protobuf::util::TimeUtil;

v1::Run Add(RunStore& store, const std::string& id, bool tracked = false) {
  v1::Run run;
  run.set_run_id(id);
  run.set_tracked(tracked);
  run.mutable_comparison()->set_model("nets/net.onnx");
  EXPECT_TRUE(store.Add(run, {}).ok());
  return run;
}

void End(RunStore& store, v1::Run run, int hours_ago = 0) {
  run.set_state(v1::RUN_STATE_FINISHED);
  run.set_verdict(v1::VERDICT_PASS);
  *run.mutable_ended() = Now() - TimeUtil::HoursToDuration(hours_ago);
  ASSERT_OK(store.End(run, nullptr));
  ASSERT_OK(store.Tidy());
}

std::vector<std::string> Ids(const absl::StatusOr<std::vector<v1::Run>>& runs) {
  std::vector<std::string> ids;
  for (const v1::Run& run : runs.value()) ids.push_back(run.run_id());
  return ids;
}

TEST(RunStore, ListsNewestFirstInPagesAndKeepsAnEndedRunInItsPlace) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt));
  for (const char* id : {"b", "c", "a", "d"}) Add(*store, id);
  End(*store, store->Load("c").value());
  v1::ListRunsRequest request;
  EXPECT_THAT(Ids(store->tables().List(request, 2)), ElementsAre("d", "a"));
  request.set_page_token("a");
  EXPECT_THAT(Ids(store->tables().List(request, 5)), ElementsAre("c", "b"));
  EXPECT_THAT(Ids(store->tables().ListUnended()), ElementsAre("b", "a", "d"));
}

TEST(RunStore, InMemoryForgetsOnlyOldRunsThatHaveEnded) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt));
  Add(*store, "waiting");
  for (int i = 0; i <= RunStore::kRetentionInMemory.runs; ++i)
    End(*store, Add(*store, absl::StrCat(i)));
  EXPECT_TRUE(absl::IsNotFound(store->Load("0").status()));
  ASSERT_OK(store->Load("1"));
  ASSERT_OK(store->Load("waiting"));
}

TEST(RunStore, KeepsTheLatestTrackedRunAmongManyOthersAndCountsThoseItForgot) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt, {.runs = 2}));
  for (const char* id : {"main1", "main2"}) End(*store, Add(*store, id, /*tracked=*/true));
  for (const char* id : {"a", "b", "c"}) End(*store, Add(*store, id));
  EXPECT_THAT(Ids(store->tables().List({}, 9)), ElementsAre("c", "b", "main2"));
  EXPECT_THAT(Ids(store->tables().ListLatest(/*tracked=*/false, 9)), ElementsAre("c"));
  EXPECT_EQ(store->tables().LoadTotals().value(), (Totals{{"runs/pass", 5}, {"tracked/pass", 2}}));
}

TEST(RunStore, ForgetsAnOldRunWithItsReproducers) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt, {.days = 2}));
  for (const auto& [id, hours_ago] : {std::pair("old", 49), {"new", 47}}) {
    ASSERT_OK(store->AddReproducer(id, "file", "bytes"));
    End(*store, Add(*store, id), hours_ago);
  }
  EXPECT_THAT(Ids(store->tables().List({}, 9)), ElementsAre("new"));
  EXPECT_TRUE(absl::IsNotFound(store->tables().LoadReproducer("old", "file").status()));
  EXPECT_EQ(store->tables().LoadReproducer("new", "file").value(), "bytes");
}

TEST(RunTables, OffersTheOldestReproducersOfRunsThatHaveEnded) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt));
  for (const std::string id : {"running", "a", "b", "c"}) {
    const v1::Run run = Add(*store, id);
    for (const char* name : {"0.zpr", "1.zpr"}) ASSERT_OK(store->AddReproducer(id, name, "12345"));
    if (id != "running") End(*store, run);
  }
  const auto oldest = [&](int64_t bytes) {
    std::string ids;
    const std::vector<RunTables::Reproducers> runs =
        store->tables().OldestReproducers(bytes).value();
    for (const RunTables::Reproducers& run : runs) ids += run.run_id + (run.are_latest ? "!" : "");
    return ids;
  };
  EXPECT_EQ(oldest(0), "");
  EXPECT_EQ(oldest(10), "a");
  EXPECT_EQ(oldest(11), "ab");
  EXPECT_EQ(oldest(99), "abc!");
}

TEST(RunTables, FindsARareGateBehindManyOlderRunsThatHaveNone) {
  ASSERT_OK_AND_ASSIGN(const auto store, RunStore::Open(std::nullopt, {.runs = 1000}));
  for (int i = 0; i < 450; ++i) {
    v1::Run run = Add(*store, absl::StrCat(i));
    if (i % 220 == 0) run.set_gate(v1::GATE_TOLERATED);
    End(*store, run);
  }
  Add(*store, "waiting");
  v1::ListRunsRequest request;
  request.set_gate(v1::GATE_TOLERATED);
  EXPECT_THAT(Ids(store->tables().List(request, 9)), ElementsAre("440", "220", "0"));
  request.set_page_token("440");
  EXPECT_THAT(Ids(store->tables().List(request, 1)), ElementsAre("220"));
  request.set_gate(v1::GATE_NO_VERDICT);
  request.clear_page_token();
  EXPECT_THAT(Ids(store->tables().List(request, 2)), ElementsAre("449", "448"));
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

TEST(ChunkStore, DropsWhatWasWantedLeastRecently) {
  ASSERT_OK_AND_ASSIGN(const auto store, ChunkStore::Open(std::nullopt, 10));
  for (const char* bytes : {"aaaa", "bbbb", "aaaa", "cccc"})
    EXPECT_EQ(store->Put(bytes).value(), DigestOf(bytes));
  EXPECT_EQ(store->Get(DigestOf("aaaa")).value(), "aaaa");
  EXPECT_TRUE(absl::IsNotFound(store->Get(DigestOf("bbbb")).status()));
  EXPECT_THAT(store->Put("eleven bytes"), IsRefusedWith("1 to 10 bytes"));
}

TEST(ChunkStore, EvictsAChunkOnlyOnceNoRunNeedsIt) {
  const ScratchFolder folder;
  ASSERT_OK_AND_ASSIGN(const auto store, ChunkStore::Open(folder.path(), 1 << 30));
  const std::string piece(1 << 20, 'x');
  v1::Upload upload;
  // Two clients send the same file.
  for (int client = 0; client < 2; ++client) {
    upload.Clear();
    upload.add_pieces()->set_digest(store->Put(piece).value());
    ASSERT_OK(store->Put(upload.SerializeAsString()));
  }
  const std::vector uploads = {absl::BytesToHexString(DigestOf(upload.SerializeAsString()))};
  store->NoteSubmitted(uploads);
  EXPECT_EQ(store->Evict(1 << 30, {}).value(), 0);
  store->NoteSubmitted(uploads);
  EXPECT_EQ(store->Evict(1 << 30, uploads).value(), 0);
  EXPECT_GE(store->Evict(1 << 30, {}).value(), 1 << 20);
  EXPECT_LT(std::filesystem::file_size(folder / kUploadsFile), 1 << 16);
}

TEST(ChunkStore, BeginsADamagedFileAnew) {
  const ScratchFolder folder;
  folder.Write("uploads1.sqlite", std::string(4096, 'x'));
  ASSERT_OK_AND_ASSIGN(const auto store, ChunkStore::Open(folder.path(), 10));
  EXPECT_EQ(store->Get(store->Put("aaaa").value()).value(), "aaaa");
}

TEST(RequestFiles, PutsAnUploadTogetherOrSaysWhyNot) {
  ASSERT_OK_AND_ASSIGN(const auto store, ChunkStore::Open(std::nullopt, 1 << 20));
  const FileSources sources{*store};
  const auto read = [&](int64_t size,
                        const std::vector<int64_t>& offsets) -> absl::StatusOr<std::string> {
    v1::Upload upload;
    upload.set_size(size);
    for (const int64_t offset : offsets) {
      upload.add_pieces()->set_offset(offset);
      upload.mutable_pieces()->rbegin()->set_digest(store->Put("abc").value());
    }
    v1::Comparison request;
    (*request.mutable_uploads())["net.onnx"] =
        absl::BytesToHexString(store->Put(upload.SerializeAsString()).value());
    ASSIGN_OR_RETURN(const RequestFiles files, RequestFiles::Of(request, sources));
    ASSIGN_OR_RETURN(const File file, files.Open("./net.onnx"));
    return file.Read(0, file.size());
  };
  EXPECT_EQ(read(6, {0, 3}).value(), "abcabc");
  EXPECT_THAT(read(7, {0, 3}), IsRefusedWith("lacks its end"));
  for (const int64_t second : {-1, 2, 4})
    EXPECT_THAT(read(7, {0, second}), IsRefusedWith("do not fit together"));
}

}  // namespace
}  // namespace zooparity
