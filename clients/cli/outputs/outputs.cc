#include "clients/cli/outputs/outputs.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <iostream>
#include <iterator>
#include <set>
#include <vector>

#include "clients/cli/outputs/output_file.h"
#include "clients/cli/outputs/pushgateway.h"
#include "clients/cli/terminal/exit.h"
#include "core/base/clock.h"
#include "core/base/json.h"
#include "core/base/refusal.h"
#include "core/base/staged_file.h"
#include "core/base/status_macros.h"
#include "models/inputs/index_file.h"
#include "models/inputs/recordio.h"
#include "server/access/request_policy.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"
#include "server/reports/ci/junit.h"
#include "server/reports/ci/markdown.h"
#include "server/reports/common/repeat_command.h"
#include "server/reports/html/html_report.h"
#include "server/workflows/runner.h"

namespace zooparity::cli {
namespace {

absl::Status Download(const Client& client, const std::string& run_id, const std::string& name,
                      const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, client.GetReproducer(run_id, name));
  // If this fails, so does the next step, with a better message.
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  ASSIGN_OR_RETURN(const std::unique_ptr<StagedFile> staged, StagedFile::CreatePrivate(path));
  RETURN_IF_ERROR(staged->file().Append(bytes));
  RETURN_IF_ERROR(staged->Seal());
  return staged->Publish();
}

bool IsPlainFileOrAbsent(const std::string& path) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::symlink_status(path, ignored);
  return path != kStandardOutput && (!exists(status) || is_regular_file(status));
}

bool IsAmong(const std::vector<std::string>& files, const std::string& path) {
  return std::ranges::any_of(files, [&](const std::string& file) {
    std::error_code ignored;
    return std::filesystem::equivalent(path, file, ignored);
  });
}

// A file that its owner has made private is emptied instead, so that the next report is private
// too.
void Remove(const std::filesystem::path& path) {
  using std::filesystem::perms;
  std::error_code ignored;
  if ((std::filesystem::status(path, ignored).permissions() & perms::others_read) == perms::none) {
    std::filesystem::resize_file(path, 0, ignored);
  } else {
    std::filesystem::remove(path, ignored);
  }
}

std::vector<std::string> ReportPaths(const Outputs& outputs) {
  return {outputs.json, outputs.protobuf, outputs.html, outputs.junit, outputs.markdown};
}

template <typename Predicate>
Outputs Without(Outputs outputs, const Predicate& is_left_out) {
  for (std::string* const path :
       {&outputs.json, &outputs.protobuf, &outputs.html, &outputs.junit, &outputs.markdown}) {
    if (is_left_out(*path)) path->clear();
  }
  return outputs;
}

}  // namespace

std::vector<std::string> InputsOf(const v1::Comparison& request) {
  std::vector<std::string> paths = TracePaths(request);
  for (const RequestField& field : FieldsWith(&v1::Setting::is_path))
    std::ranges::copy(field.Texts(request), std::back_inserter(paths));
  if (!request.data().empty()) paths.push_back(IndexPathFor(request.data()));
  return paths;
}

absl::Status Outputs::Check(const std::vector<std::string>& inputs) const {
  std::set<std::filesystem::path> taken;
  for (const std::string& path : ReportPaths(*this)) {
    if (path.empty()) continue;
    RETURN_IF_ERROR(CheckWritable(path));
    if (IsAmong(inputs, path))
      return Refusal("a report would overwrite ", path, ", which is an input");
    if (!taken.insert(std::filesystem::path(path).lexically_normal()).second)
      return Refusal("two reports cannot both go to ", path);
  }
  return pushgateway.empty() ? absl::OkStatus() : CheckPushgatewayUrl(pushgateway);
}

std::ostream& Outputs::Console() const {
  return std::ranges::count(ReportPaths(*this), kStandardOutput) > 0 ? std::cerr : std::cout;
}

bool Outputs::CanBeRewritten() const {
  return std::ranges::all_of(std::array{json, junit, markdown}, IsPlainFileOrAbsent);
}

Outputs Outputs::Sparing(const std::vector<std::string>& inputs) const {
  return Without(*this, std::bind_front(IsAmong, inputs));
}

void Outputs::RemoveEarlierReports() const {
  for (const std::string& path : {json, protobuf, html}) {
    if (IsPlainFileOrAbsent(path)) Remove(path);
  }
}

void Outputs::WriteRefusal(const v1::SuiteReport& refused, bool as_json) const {
  // Only a file can be left from an earlier job. A bad path may itself be the cause of the refusal.
  const Outputs files = Without(*this, [](const std::string& path) {
    std::error_code ignored;
    return path == kStandardOutput || !CheckWritable(path).ok() ||
           std::filesystem::is_other(path, ignored);
  });
  files.RemoveEarlierReports();
  if (as_json) files.WriteJson(refused);
  (Check().ok() ? *this : files).WriteSummaries(refused, /*against=*/nullptr);
}

bool Outputs::WriteJson(const google::protobuf::Message& report) const {
  return json.empty() || WarnOf(WriteOutput(json, ToJson(report)));
}

bool Outputs::WriteSummaries(const v1::SuiteReport& report, const v1::SuiteReport* against) const {
  bool delivered = junit.empty() || WarnOf(WriteOutput(junit, JUnitOf(report)));
  delivered &= markdown.empty() || WarnOf(WriteOutput(markdown, MarkdownOf(report, against)));
  return delivered;
}

bool Outputs::WriteRun(const v1::Run& run, const v1::Report& report,
                       const std::string& server) const {
  bool delivered = WriteJson(report);
  delivered &= protobuf.empty() || WarnOf(WriteOutput(protobuf, report.SerializeAsString()));
  const HtmlOptions page = {.server = server, .reproducers_dropped = run.reproducers_dropped()};
  delivered &= html.empty() || WarnOf(WriteOutput(html, HtmlReport(report, page)));
  delivered &= pushgateway.empty() || WarnOf(PushGauges(pushgateway, run, &report));
  return delivered;
}

bool Outputs::WriteRunWithoutReport(const v1::Comparison& asked,
                                    const absl::StatusOr<v1::Run>& run) const {
  if (pushgateway.empty()) return true;
  if (run.ok()) return !run->has_ended() || WarnOf(PushGauges(pushgateway, *run, nullptr));
  // A gateway keeps its series for good, and a mistyped ad-hoc comparison is to leave none.
  if (!RequestPolicy().Tracks(asked)) return true;
  v1::Run lost;
  lost.set_tracked(true);
  lost.set_state(IsRefusal(run.status()) ? v1::RUN_STATE_REFUSED : v1::RUN_STATE_CANCELLED);
  lost.set_gate(v1::GATE_NO_VERDICT);
  *lost.mutable_comparison() = WithDefaults(asked);
  *lost.mutable_ended() = Now();
  return WarnOf(PushGauges(pushgateway, lost, nullptr));
}

std::string Outputs::SaveReproducer(const Client& client, const std::string& run_id,
                                    const v1::Finding& finding) const {
  const std::string& name = finding.reproducer();
  if (name.empty()) return "";
  // The server chooses a name, and never a folder.
  const std::filesystem::path path =
      reproducers / std::filesystem::path(run_id + "-" + name).filename();
  return WarnOf(Download(client, run_id, name, path)) ? path : "";
}

bool Outputs::SaveReproducers(const Client& client, const v1::Run& run,
                              const v1::Report& report) const {
  if (reproducers.empty()) return true;
  // A server that is short of space does not change how a run ends.
  if (run.reproducers_dropped()) {
    Console() << kReproducersDropped;
    return true;
  }
  bool delivered = true;
  std::set<std::string> saved;
  for (const v1::Finding& finding : report.findings()) {
    const std::string& name = finding.reproducer();
    if (name.empty() || !saved.insert(name).second) continue;
    const std::string path = SaveReproducer(client, report.run_id(), finding);
    // It may also drop them after the run was fetched.
    if (path.empty() && client.Get(run.run_id()).value_or(run).reproducers_dropped()) {
      Console() << kReproducersDropped;
      break;
    }
    delivered &= !path.empty();
    if (path.empty()) continue;
    const bool rare = finding.frequency().failures() < finding.frequency().runs() ||
                      finding.kind() == v1::FINDING_KIND_FLAKY;
    Console() << (saved.size() == 1 ? "\nTo run the failing operation alone:\n" : "")
              << "zooparity replay " << ShellWord(path) << (rare ? " --until-fail" : "") << "\n";
  }
  if (saved.empty() && !report.findings().empty() && !HasOnlyTraces(report.comparison())) {
    Console() << "\nThere is no reproducer: the finding has no one operation, or its inputs were "
                 "lost or too large.\n";
  }
  return delivered;
}

}  // namespace zooparity::cli
