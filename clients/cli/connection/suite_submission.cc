#include "clients/cli/connection/suite_submission.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "clients/cli/connection/client_runner.h"
#include "clients/cli/connection/uploads.h"
#include "clients/cli/terminal/progress_line.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/workflows/gate/case_result.h"
#include "server/workflows/suite/suite_report.h"

namespace zooparity::cli {
namespace {

using OnCase = std::function<void(const v1::EndedCase&)>;

// A suite usually goes in one call. It goes in parts if its files do not fit into the server's
// --upload-limit together, or if the server restarts and forgets it. A case that has ended is never
// run again, since it may have met a race.
class SuiteSubmission {
 public:
  SuiteSubmission(const Session& session, v1::RunSuiteRequest request, bool uploads,
                  const OnCase& on_case)
      : session_(session), request_(std::move(request)), uploads_(uploads), on_case_(on_case) {
    cases_.Swap(request_.mutable_suite()->mutable_cases());
    request_.set_request_id(request_.request_id().empty() ? NewRequestId()
                                                          : Printable(request_.request_id()));
  }

  absl::Status Run() {
    for (const v1::Comparison& each : cases_) RETURN_IF_ERROR(CheckText(each));
    for (int size = cases_.size(), attempts = 1; ended_ < cases_.size();) {
      const int first = ended_;
      size = std::min(size, cases_.size() - first);
      bool was_accepted = false;
      ASSIGN_OR_RETURN(const v1::RunSuiteRequest part, PartOf(size));
      absl::Status status = RunPart(part, was_accepted);
      if (session_.is_stopped() && ended_ < cases_.size()) return absl::AbortedError(kSuiteStopped);
      if (!status.ok() && !absl::IsNotFound(status)) return status;
      if (ended_ > first) {
        attempts = 1;
      } else if (!was_accepted && size > 1) {
        size = (size + 1) / 2;
      } else if (attempts++ == kMostSubmissions) {
        if (was_accepted) return absl::AbortedError(status.message());
        GiveUpCase(status, /*is_skipped=*/false);
        attempts = 1;
      }
    }
    return absl::OkStatus();
  }

  void GiveUpRest(const absl::Status& error) {
    for (const int first = ended_; ended_ < cases_.size();) GiveUpCase(error, ended_ > first);
  }

 private:
  void GiveUpCase(const absl::Status& error, bool is_skipped) {
    const v1::Comparison& request = cases_[ended_];
    // Or the server would go on showing the case's last pass.
    if (absl::IsAborted(error) || absl::IsNotFound(error))
      session_.client().Refuse(request, Printable(error.message()));
    v1::EndedCase ended;
    *ended.mutable_result() = Gate().Judge(request, error);
    ended.set_skipped(is_skipped);
    Deliver(std::move(ended));
  }

  void Deliver(v1::EndedCase ended) {
    ended.set_index(ended_++);
    on_case_(ended);
  }

  absl::StatusOr<v1::RunSuiteRequest> PartOf(int size) const {
    v1::RunSuiteRequest part = request_;
    if (size < cases_.size()) part.mutable_suite()->set_partial(true);
    Uploaded uploaded;
    for (int index = 0; index < size; ++index) {
      if (session_.is_stopped()) return absl::AbortedError(kSuiteStopped);
      v1::Comparison& each = *part.mutable_suite()->add_cases() = cases_[ended_ + index];
      const absl::Status sent =
          uploads_ ? UploadFiles(session_.client(), each, uploaded) : absl::OkStatus();
      if (!absl::IsInvalidArgument(sent) && !absl::IsNotFound(sent)) RETURN_IF_ERROR(sent);
      if (sent.ok()) continue;
      each.clear_uploads();
      (*part.mutable_refusals())[index] = Printable(sent.message());
    }
    uploaded.Announce();
    return part;
  }

  absl::Status RunPart(const v1::RunSuiteRequest& part, bool& was_accepted) {
    const Client& client = session_.client();
    Session::Work work(session_);
    if (session_.is_stopped()) return absl::AbortedError(kSuiteStopped);
    std::optional<ProgressLine> line(std::in_place);
    const auto on_event = [&](const v1::SuiteEvent& event) {
      if (event.has_suite() && !std::exchange(was_accepted, true)) {
        work.Began([client, id = event.suite().suite_id()]() -> absl::StatusOr<std::string> {
          RETURN_IF_ERROR(client.CancelSuite(id).status());
          return absl::StrCat("cancelled suite ", id);
        });
      }
      if (event.has_ended_case()) {
        line.emplace();
        Deliver(event.ended_case());
      } else if (event.suite().has_progress()) {
        line->Show(event.suite().progress());
      }
    };
    return client.RunSuite(part, on_event).status();
  }

  const Session& session_;
  // Without its cases.
  v1::RunSuiteRequest request_;
  google::protobuf::RepeatedPtrField<v1::Comparison> cases_;
  const bool uploads_;
  const OnCase& on_case_;
  int ended_ = 0;
};

}  // namespace

void SubmitSuite(const Session& session, v1::RunSuiteRequest request, bool uploads,
                 const OnCase& on_case) {
  session.Begin();
  SuiteSubmission submission(session, std::move(request), uploads && session.is_remote(), on_case);
  if (const absl::Status error = submission.Run(); !error.ok()) submission.GiveUpRest(error);
}

}  // namespace zooparity::cli
