#include "server/api/api.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/api/listings.h"
#include "server/api/missing_files.h"
#include "server/api/stored_baseline.h"
#include "server/engine/plan/replay.h"
#include "server/reports/text/diff_text.h"
#include "server/reports/text/sweep_text.h"
#include "server/runs/upload_writer.h"
#include "server/workflows/diff/diff.h"
#include "server/workflows/gate/result_files.h"
#include "server/workflows/shrink/replay_request.h"
#include "server/workflows/shrink/shrink.h"
#include "server/workflows/suite/suite.h"
#include "server/workflows/sweep/sweep.h"

namespace zooparity {
namespace {

int PageSize(int asked) {
  constexpr int kDefault = 50, kLargest = 500;
  return asked > 0 ? std::min(asked, kLargest) : kDefault;
}

// Moves up to `size` items to `page`, as many as a reply can hold. Returns whether any are left.
template <typename Item>
bool FillPage(std::vector<Item>& items, int size, google::protobuf::RepeatedPtrField<Item>& page) {
  constexpr size_t kLargestPageBytes = 3 << 20;
  size_t bytes = 0;
  for (Item& item : items) {
    if (page.size() == size || bytes > kLargestPageBytes) return true;
    bytes += item.ByteSizeLong();
    page.Add(std::move(item));
  }
  return false;
}

// The same for equal requests. Empty for one that has no id.
std::string KeyOf(const v1::RunSuiteRequest& request) {
  if (request.request_id().empty()) return "";
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream coded(&sink);
    // Otherwise the entries of a map come in any order.
    coded.SetSerializationDeterministic(true);
    request.SerializeToCodedStream(&coded);
  }
  return DigestOf(bytes);
}

absl::Status CheckAllowed(const RequestPolicy& policy, const v1::Comparison& request) {
  v1::SubmitRunRequest submission;
  *submission.mutable_comparison() = request;
  return policy.Check(submission);
}

}  // namespace

Api::Api(Parts parts)
    : parts_(std::move(parts)),
      target_{parts_.store, parts_.runs, parts_.policy, parts_.fleet},
      suites_(target_, /*skips_missing_sides=*/parts_.is_local) {}

absl::StatusOr<v1::Run> Api::SubmitRun(v1::SubmitRunRequest submission) {
  RETURN_IF_ERROR(parts_.policy.Check(submission));
  const absl::Status stored = StoreInlineFiles(submission.files(), chunks(),
                                               *submission.mutable_comparison()->mutable_uploads());
  submission.clear_files();
  if (absl::IsInvalidArgument(stored)) {
    submission.set_refusal(std::string(stored.message()));
  } else {
    RETURN_IF_ERROR(stored);
  }
  return target_.Submit(submission);
}

absl::StatusOr<v1::Comparison> Api::SubmissionOf(const std::string& run_id) {
  ASSIGN_OR_RETURN(v1::SubmitRunRequest submission, parts_.store.tables().LoadSubmission(run_id));
  return std::move(*submission.mutable_comparison());
}

absl::StatusOr<v1::ListRunsResponse> Api::ListRuns(const v1::ListRunsRequest& request) {
  const int size = PageSize(request.page_size());
  // One more than a page tells whether there is another.
  ASSIGN_OR_RETURN(std::vector<v1::Run> listed, runs().List(request, size + 1));
  for (v1::Run& run : listed) Abridge(*run.mutable_comparison());
  v1::ListRunsResponse response;
  if (FillPage(listed, size, *response.mutable_runs()))
    response.set_next_page_token(response.runs().rbegin()->run_id());
  return response;
}

absl::StatusOr<std::vector<v1::Run>> Api::RunsOfCase(const std::string& suite,
                                                     const std::string& case_name, int count) {
  return parts_.store.tables().ListOfCase(suite, case_name, count);
}

absl::StatusOr<v1::DiffRunsResponse> Api::DiffRuns(const v1::DiffRunsRequest& request) {
  const auto report_of = [&](const std::string& run_id) -> absl::StatusOr<v1::Report> {
    ASSIGN_OR_RETURN(const v1::Run run, runs().Get(run_id));
    RETURN_IF_ERROR(CheckHasReport(run));
    return runs().GetReport(run_id);
  };
  ASSIGN_OR_RETURN(const v1::Report before, report_of(request.before()));
  ASSIGN_OR_RETURN(const v1::Report after, report_of(request.after()));
  v1::DiffRunsResponse response;
  *response.mutable_diff() = DiffOf(before, after);
  response.set_text(DescribeDiff(response.diff()));
  return response;
}

absl::StatusOr<v1::MissingFiles> Api::FindMissingFiles(const v1::FindMissingFilesRequest& request) {
  v1::Comparison comparison;
  comparison.set_model(request.model());
  *comparison.mutable_uploads() = request.uploads();
  RETURN_IF_ERROR(CheckAllowed(parts_.policy, comparison));
  const std::lock_guard lock(reading_model_);
  return MissingFilesOf(comparison, parts_.files);
}

absl::StatusOr<v1::Suite> Api::ExpandSuite(const v1::RunSuiteRequest& request) {
  v1::Comparison all;
  *all.mutable_uploads() = request.uploads();
  ASSIGN_OR_RETURN(const RequestFiles files, RequestFiles::Of(all, parts_.files));
  return SuiteOf(request, files);
}

absl::StatusOr<v1::SuiteRun> Api::SubmitSuite(v1::RunSuiteRequest request,
                                              const std::string& server) {
  const std::string key = KeyOf(request);
  if (auto earlier = suites_.FindEarlier(key); !absl::IsNotFound(earlier.status())) return earlier;
  RETURN_IF_ERROR(runs().CheckRoom());
  const absl::Status stored =
      StoreInlineFiles(request.files(), chunks(), *request.mutable_uploads());
  absl::StatusOr<v1::Suite> suite = ExpandSuite(request);
  if (!suite.ok()) return stored.ok() ? suite.status() : stored;

  if (request.server().empty()) request.set_server(server);
  absl::StatusOr<v1::RunSuiteRequest> plan =
      stored.ok() ? PlanSuite(std::move(request), *suite) : stored;
  if (plan.ok()) return suites_.Add(*std::move(plan), key);
  if (absl::IsInvalidArgument(plan.status())) {
    QueueRunner runner(target_, {});
    for (const v1::Comparison& each : suite->cases())
      runner.Refuse(each, std::string(plan.status().message()));
  }
  return plan.status();
}

absl::StatusOr<v1::RunSuiteRequest> Api::PlanSuite(v1::RunSuiteRequest request, v1::Suite suite) {
  if (request.request_id().size() > kLongestRequestId)
    return Refusal("a request id may be at most ", kLongestRequestId, " bytes long");
  for (const auto& [index, reason] : request.refusals()) {
    if (index < 0 || index >= suite.cases_size())
      return Refusal("`refusals` names case ", index, ", which the suite does not have");
  }
  RETURN_IF_ERROR(chunks().CheckHas(UploadsOf(suite)));
  v1::RunSuiteRequest plan;
  if (request.has_baseline_branch()) {
    const std::vector<std::string>& known = parts_.policy.main_branches;
    if (std::ranges::count(known, request.baseline_branch()) == 0) {
      return Refusal("the baseline's branch must be one of the server's main branches (",
                     absl::StrJoin(known, ", "), "), and not ", Quoted(request.baseline_branch()));
    }
    ASSIGN_OR_RETURN(*plan.mutable_baseline_report(),
                     StoredBaseline(parts_.store, suite, request.baseline_branch()));
  } else if (request.has_baseline_report()) {
    RETURN_IF_ERROR(At("the baseline", CompleteSuiteReport(*request.mutable_baseline_report())));
    plan.mutable_baseline_report()->Swap(request.mutable_baseline_report());
  }
  *plan.mutable_suite() = std::move(suite);
  plan.set_fail_on_new(request.fail_on_new());
  plan.set_request_id(request.request_id());
  plan.set_server(request.server());
  plan.mutable_refusals()->swap(*request.mutable_refusals());
  return plan;
}

absl::StatusOr<v1::ListSuitesResponse> Api::ListSuites(const v1::ListSuitesRequest& request) {
  const int size = PageSize(request.page_size());
  ASSIGN_OR_RETURN(std::vector<v1::SuiteRun> listed, suites_.List(request, size + 1));
  v1::ListSuitesResponse response;
  if (FillPage(listed, size, *response.mutable_suites()))
    response.set_next_page_token(response.suites().rbegin()->suite_id());
  return response;
}

absl::Status Api::Sweep(v1::SweepRequest request, const Stream<v1::SweepEvent>& stream) {
  RETURN_IF_ERROR(CheckAllowed(parts_.policy, request.comparison()));
  RETURN_IF_ERROR(runs().CheckRoom());
  RETURN_IF_ERROR(StoreInlineFiles(request.files(), chunks(),
                                   *request.mutable_comparison()->mutable_uploads()));
  ASSIGN_OR_RETURN(const RequestFiles files, RequestFiles::Of(request.comparison(), parts_.files));
  const v1::ListBackendsResponse installed = ListBackends();
  std::unique_lock lock(reading_model_);
  const absl::StatusOr<SweepPlan> plan = PlanSweep(request, installed, files);
  lock.unlock();
  parts_.store.NoteSubmitted(request.comparison());
  RETURN_IF_ERROR(plan.status());

  const auto on_bug = [&](const v1::Bug& bug) {
    v1::SweepEvent event;
    *event.mutable_bug() = bug;
    stream.send(event);
  };
  const auto on_progress = [&](const v1::Progress& progress) {
    v1::SweepEvent event;
    *event.mutable_progress() = progress;
    stream.send(event);
  };
  QueueRunner runner(target_, {stream.is_closed});
  v1::SweepEvent last;
  ASSIGN_OR_RETURN(*last.mutable_report(), zooparity::Sweep(runner, *plan, {on_bug, on_progress}));
  last.set_text(Summarize(last.report(), /*in_full=*/false));
  stream.send(last);
  return absl::OkStatus();
}

absl::Status Api::Shrink(const v1::ShrinkRequest& request, const Stream<v1::ShrinkEvent>& stream) {
  ASSIGN_OR_RETURN(v1::Report failed, runs().GetReport(request.run_id()));
  if (failed.findings().empty())
    return Refusal("run ", request.run_id(), " has no finding, so there is nothing to shrink");
  std::string run_id;
  int begun = 0;
  const auto show = [&](const v1::Run& run) {
    if (std::exchange(run_id, run.run_id()) == run.run_id()) return;
    v1::ShrinkEvent event;
    event.mutable_progress()->set_activity(absl::StrCat("shrinking: run ", ++begun));
    stream.send(event);
  };
  QueueRunner runner(target_, {.is_stopped = stream.is_closed, .on_change = show});
  if (!request.reproducer().empty() || failed.comparison().recording().empty()) {
    ASSIGN_OR_RETURN(failed, Replay(runner, failed, request.reproducer()));
  }
  v1::ShrinkEvent last;
  ASSIGN_OR_RETURN(*last.mutable_shrunk(), ShrinkReplay(runner, failed));
  stream.send(last);
  return absl::OkStatus();
}

// Gives a report that has a finding.
absl::StatusOr<v1::Report> Api::Replay(Runner& runner, const v1::Report& report,
                                       std::string reproducer) {
  for (const v1::Finding& finding : report.findings()) {
    if (reproducer.empty()) reproducer = finding.reproducer();
  }
  if (reproducer.empty())
    return absl::FailedPreconditionError(
        absl::StrCat("run ", report.run_id(), " has no reproducer"));
  v1::Comparison request;
  request.set_recording(reproducer);
  FileMap file;
  ASSIGN_OR_RETURN(file[reproducer], runs().GetReproducer(report.run_id(), reproducer));
  RETURN_IF_ERROR(StoreInlineFiles(file, chunks(), *request.mutable_uploads()));
  ASSIGN_OR_RETURN(const RequestFiles files, RequestFiles::Of(request, parts_.files));
  ASSIGN_OR_RETURN(const StoredRecording stored, ReadReproducer(reproducer, files));
  CompleteReplay(stored.header, request);
  ASSIGN_OR_RETURN(v1::Report replayed, runner.Run(request, /*request_id=*/"").report);
  if (!replayed.findings().empty()) return replayed;
  return absl::FailedPreconditionError(absl::StrCat("the operation did not fail again in run ",
                                                    replayed.run_id(), ": ", replayed.reason()));
}

v1::ListBackendsResponse Api::ListBackends() {
  v1::ListBackendsResponse backends = DescribeBackends(parts_.pool);
  if (fleet() != nullptr) UseThoseOfTheFleet(fleet()->ListHosts(), backends);
  return backends;
}

absl::StatusOr<v1::DrawRandomStreamsResponse> Api::DrawRandomStreams(
    const v1::DrawRandomStreamsRequest& request) {
  // The GPUs of a fleet are elsewhere.
  if (fleet() != nullptr) return v1::DrawRandomStreamsResponse();
  return DrawInTwoProcesses(request, parts_.pool);
}

}  // namespace zooparity
