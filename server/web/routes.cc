#include "server/web/routes.h"

#include <functional>
#include <optional>
#include <vector>

#include "absl/strings/str_split.h"
#include "core/base/json.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/web/forms/dropped_files.h"
#include "server/web/forms/submission.h"
#include "server/web/pages/render.h"

namespace zooparity {
namespace {

using Words = std::vector<std::string>;

// The parts of the path that stand where the pattern has "*".
std::optional<Words> Match(const Request& request, absl::string_view pattern) {
  const Words parts = absl::StrSplit(request.path, '/'), wanted = absl::StrSplit(pattern, '/');
  if (parts.size() != wanted.size()) return std::nullopt;
  Words open;
  for (size_t index = 0; index < parts.size(); ++index) {
    if (wanted[index] == "*") {
      open.push_back(parts[index]);
    } else if (wanted[index] != parts[index]) {
      return std::nullopt;
    }
  }
  return open;
}

absl::StatusOr<Response> Json(const google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(std::string json, ToJson(message));
  return Response{"application/json", std::move(json)};
}

// Has the page's script go to that path, which is relative to the front page.
Response GoTo(const std::string& path) {
  return {"application/json", View{{"location", path}}.dump()};
}

class FormReceiver final : public Receiver {
 public:
  using Action = std::function<absl::StatusOr<Response>(const UrlFields& form)>;

  static absl::StatusOr<std::unique_ptr<Receiver>> For(int64_t length, Action action) {
    constexpr int64_t kMostBytes = 2 << 20;
    if (length > kMostBytes)
      return absl::OutOfRangeError(absl::StrCat("a form may have at most ", kMostBytes, " bytes"));
    return std::make_unique<FormReceiver>(std::move(action));
  }

  explicit FormReceiver(Action action) : action_(std::move(action)) {}

  absl::Status Append(absl::string_view bytes) override {
    absl::StrAppend(&body_, bytes);
    return absl::OkStatus();
  }

  absl::StatusOr<Response> Finish() override {
    ASSIGN_OR_RETURN(const UrlFields form, UrlFields::Parse(body_));
    return action_(form);
  }

 private:
  const Action action_;
  std::string body_;
};

Response Submit(Api& api, const UrlFields& form) {
  const Submitted result = SubmitForm(form, api);
  if (result.status.ok()) return GoTo("runs/" + result.run_id);
  return {"application/json", View{{"refusals", result.refusals}}.dump(),
          HttpStatusOf(result.status)};
}

absl::StatusOr<Response> GoToRun(const absl::StatusOr<v1::Run>& run) {
  RETURN_IF_ERROR(run.status());
  return GoTo("runs/" + run->run_id());
}

}  // namespace

absl::StatusOr<Response> Routes::Health() {
  if (!api_.runs().is_open()) return absl::UnavailableError(kServerStopping);
  if (api_.fleet() != nullptr) RETURN_IF_ERROR(api_.fleet()->health());
  return Response{"text/plain", "ok\n"};
}

absl::StatusOr<Response> Routes::FileOfSuite(const std::string& suite_id, const std::string& name) {
  ASSIGN_OR_RETURN(const v1::SuiteEvent snapshot, api_.suites().Snapshot(suite_id));
  const v1::SuiteResult& result = snapshot.result();
  if (name == "result.json") return Json(result.report());
  if (name == "junit.xml") return Response{"application/xml", result.junit()};
  if (name == "summary.md") return Response{"text/markdown; charset=utf-8", result.markdown()};
  return absl::NotFoundError("a suite's files are junit.xml, summary.md and result.json");
}

absl::StatusOr<Response> Routes::Find(const Request& request) {
  if (request.path == kMetricsPath) {
    const fleet::Fleet* const fleet = api_.fleet();
    return Response{"text/plain; version=0.0.4; charset=utf-8",
                    metrics_.Scrape(api_.runs().load(), fleet == nullptr ? v1::ListHostsResponse()
                                                                         : fleet->ListHosts())};
  }
  if (request.path == "/") return pages_.RunList(request);
  if (request.path == "/suites") return pages_.SuiteList(request);
  if (request.path == "/zoo") return pages_.Zoo(request);
  if (request.path == "/diff") return pages_.Diff(request);
  if (request.path == "/new") return pages_.Form(request);
  if (const auto id = Match(request, "/runs/*")) return pages_.Run(request, id->front());
  if (const auto id = Match(request, "/runs/*/history"))
    return pages_.History(request, id->front());
  if (const auto id = Match(request, "/suites/*")) return pages_.Suite(request, id->front());
  if (const auto file = Match(request, "/suites/*/*"))
    return FileOfSuite(file->front(), file->back());
  if (const auto file = Match(request, "/assets/*/*")) return Asset(file->back());
  if (const auto id = Match(request, "/runs/*/report.json")) {
    ASSIGN_OR_RETURN(const v1::Report report, api_.runs().GetReport(id->front()));
    return Json(report);
  }
  if (const auto file = Match(request, "/runs/*/reproducers/*")) {
    ASSIGN_OR_RETURN(std::string bytes, api_.runs().GetReproducer(file->front(), file->back()));
    return Response{"application/octet-stream", std::move(bytes)};
  }
  return absl::NotFoundError("there is no such page; the list of runs is at /");
}

absl::StatusOr<Response> Routes::Get(const Request& request) {
  if (request.path == kHealthPath) return Health();
  absl::StatusOr<Response> found = Find(request);
  if (found.ok() || !request.accepts_html) return found;
  const View view = {
      {"title", absl::IsNotFound(found.status()) ? "Not found" : "This page cannot be shown"},
      {"message", std::string(found.status().message())}};
  ASSIGN_OR_RETURN(Response page, RenderPage("error.html", view, request));
  page.status = HttpStatusOf(found.status());
  return page;
}

absl::StatusOr<std::unique_ptr<Receiver>> Routes::Post(const Request& request, int64_t length) {
  if (request.path == "/uploads") return ReceiveFile(length, api_.chunks());
  if (request.path == "/new")
    return FormReceiver::For(length, std::bind_front(Submit, std::ref(api_)));
  if (const auto id = Match(request, "/runs/*/again")) {
    return FormReceiver::For(
        length, [this, id](const UrlFields&) { return GoToRun(RunAgain(id->front(), api_)); });
  }
  if (const auto id = Match(request, "/runs/*/cancel")) {
    return FormReceiver::For(
        length, [this, id](const UrlFields&) { return GoToRun(api_.runs().Cancel(id->front())); });
  }
  if (const auto id = Match(request, "/suites/*/cancel")) {
    return FormReceiver::For(length, [this, id](const UrlFields&) -> absl::StatusOr<Response> {
      ASSIGN_OR_RETURN(const v1::SuiteRun suite, api_.suites().Cancel(id->front()));
      return GoTo("suites/" + suite.suite_id());
    });
  }
  return absl::UnimplementedError("only GET is answered here");
}

}  // namespace zooparity
