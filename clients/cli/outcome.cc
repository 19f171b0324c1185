#include "clients/cli/outcome.h"

#include <filesystem>
#include <iostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "clients/cli/json_report.h"
#include "clients/cli/progress_line.h"
#include "clients/cli/repeat_command.h"
#include "clients/cli/summary.h"
#include "models/files/staged_file.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity::cli {
namespace {

absl::Status Download(const Client& client, const std::string& run_id, const std::string& name,
                      const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, client.GetReproducer(run_id, name));
  // If this fails, so does the next step, with a better message.
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  ASSIGN_OR_RETURN(const std::unique_ptr<StagedFile> staged, StagedFile::Create(path));
  RETURN_IF_ERROR(staged->file().Append(bytes));
  RETURN_IF_ERROR(staged->Seal());
  return staged->Publish();
}

void SaveReproducers(const Client& client, const v1::Report& report, const Outputs& outputs) {
  std::set<std::string> saved;
  for (const v1::Finding& finding : report.findings()) {
    const std::string& name = finding.reproducer();
    if (name.empty() || !saved.insert(name).second) continue;
    // The server chooses a name, and never a folder.
    const std::filesystem::path path =
        outputs.reproducers / std::filesystem::path(report.run_id() + "-" + name).filename();
    if (const absl::Status status = Download(client, report.run_id(), name, path); !status.ok()) {
      std::cerr << "zooparity: " << Printable(status.message()) << "\n";
      continue;
    }
    const bool rare = finding.frequency().failures() < finding.frequency().runs() ||
                      finding.kind() == v1::FINDING_KIND_FLAKY;
    Console(outputs) << (saved.size() == 1 ? "\nTo run the failing operation alone:\n" : "")
                     << "zooparity replay " << ShellWord(path) << (rare ? " --until-fail" : "")
                     << "\n";
  }
  if (saved.empty() && !report.findings().empty()) {
    Console(outputs) << "\nThere is no reproducer: the finding has no one operation, or its inputs "
                        "were lost or too large.\n";
  }
}

}  // namespace

absl::Status CheckOutputs(const Outputs& outputs) {
  return outputs.json.empty() ? absl::OkStatus() : CheckWritable(outputs.json);
}

std::ostream& Console(const Outputs& outputs) {
  return outputs.json == kStandardOutput ? std::cerr : std::cout;
}

absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id) {
  const ProgressLine line;
  return client.Watch(run_id, [&](const v1::Run& run) { line.Show(run.progress()); });
}

absl::StatusOr<v1::Report> ReportOf(const Client& client, const v1::Run& run) {
  if (run.state() == v1::RUN_STATE_REFUSED) return absl::InvalidArgumentError(run.reason());
  if (run.state() != v1::RUN_STATE_FINISHED) {
    return absl::UnavailableError(absl::StrCat(
        "run ", run.run_id(), " has no verdict: ",
        run.has_ended()
            ? run.reason()
            : absl::StrCat("it is ", Name(run.state()), " (", run.progress().activity(), ")")));
  }
  return client.GetReport(run.run_id());
}

absl::StatusOr<Exit> Present(const Client& client, const v1::Run& run, const std::string& server,
                             const Outputs& outputs) {
  ASSIGN_OR_RETURN(const v1::Report report, ReportOf(client, run));
  Console(outputs) << Summarize(report, server) << std::flush;
  const absl::Status written =
      outputs.json.empty() ? absl::OkStatus() : WriteJson(report, outputs.json);
  if (!written.ok()) std::cerr << "zooparity: " << Printable(written.message()) << "\n";
  if (!outputs.reproducers.empty()) {
    SaveReproducers(client, report, outputs);
  } else if (!server.empty() && !report.findings().empty() &&
             !report.findings(0).reproducer().empty()) {
    Console(outputs)
        << "\nThe server has a reproducer, which `runs show --reproducers DIR` saves.\n";
  }

  // A fault stays a fault, even if its report is lost.
  if (report.verdict() == v1::VERDICT_FAIL) return Exit::kFault;
  return report.verdict() == v1::VERDICT_PASS && written.ok() ? Exit::kPass : Exit::kNoVerdict;
}

}  // namespace zooparity::cli
