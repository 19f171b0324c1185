#include "server/web/forms/submission.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/verdict/wording.h"
#include "server/web/forms/dropped_files.h"

namespace zooparity {
namespace {

std::vector<std::string> LinesOf(const UrlFields& form, const std::string& name) {
  std::vector<std::string> lines;
  for (const std::string& value : form.All(name)) {
    for (const absl::string_view line : absl::StrSplit(value, '\n', absl::SkipWhitespace()))
      lines.emplace_back(absl::StripAsciiWhitespace(line));
  }
  return lines;
}

absl::Status Fill(const RequestField& field, const std::vector<std::string>& lines,
                  v1::Comparison& request) {
  if (lines.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(field.Parse(lines, request));
  return field.Check(request);
}

absl::Status Read(const UrlFields& form, const RequestField& field, ChunkStore& chunks,
                  v1::Comparison& request) {
  if (field.setting().is_path()) {
    const absl::StatusOr<bool> has_files = TakeDroppedFiles(form, field, chunks, request);
    if (absl::IsNotFound(has_files.status()))
      return Refusal("the server has dropped some of these files since; remove and add them again");
    if (has_files.value_or(true)) return has_files.status();
  }
  return Fill(field, LinesOf(form, field.setting().flag()), request);
}

absl::Status CheckExternalData(const v1::Comparison& request, Api& api) {
  v1::FindMissingFilesRequest question;
  question.set_model(request.model());
  *question.mutable_uploads() = request.uploads();
  ASSIGN_OR_RETURN(const v1::MissingFiles missing, api.FindMissingFiles(question));
  if (missing.locations().empty()) return absl::OkStatus();
  return Refusal(request.model(), " keeps its weights in ",
                 FirstFew({missing.locations().begin(), missing.locations().end()}),
                 "; add that here too");
}

// The first flag of the form that the message names.
std::string FlagIn(const std::string& message, const std::vector<RequestField>& fields) {
  for (const absl::string_view word : absl::StrSplit(message, absl::ByAnyChar(" ,;:"))) {
    for (const RequestField& field : fields) {
      if (word == field.Label()) return field.setting().flag();
    }
  }
  return "";
}

// The API words a refusal for the command line: it begins with the file or the backend that it is
// about, or names the flag that would mend it.
std::string FieldOf(const std::string& message, const v1::Comparison& request,
                    const std::vector<RequestField>& fields) {
  for (const RequestField& field : FieldsWith(&v1::Setting::is_path)) {
    for (const std::string& path : field.Texts(request)) {
      if (message.starts_with(path + ":")) return field.setting().flag();
    }
  }
  for (const std::string& side : request.backends()) {
    if (message.starts_with(side.substr(0, side.find(':'))) ||
        absl::StrContains(message, "'" + side + "'"))
      return "backend";
  }
  if (std::string flag = FlagIn(message, fields); !flag.empty()) return flag;
  for (const auto& [words, flag] : {std::pair("unknown model", "model"),
                                    {"unknown backend", "backend"},
                                    {"an image size", "image-size"},
                                    {"budget", "budget"},
                                    {"a label", kLabelField},
                                    {"a fault", "inject"},
                                    {"kind of fault", "inject"},
                                    {"has no layer", "inject"},
                                    {"has no place", "inject"}}) {
    if (absl::StrContains(message, words)) return flag;
  }
  return "";
}

}  // namespace

std::vector<RequestField> FormFields(Api& api) {
  std::vector<RequestField> fields = RequestFields();
  std::erase_if(fields, [&](const RequestField& field) {
    const std::string& flag = field.setting().flag();
    return flag.empty() || field.setting().writes_files() ||
           (flag == "inject" && !api.policy().allow_injection) ||
           (absl::StrContains(flag, "host") && api.fleet() == nullptr);
  });
  return fields;
}

Submitted SubmitForm(const UrlFields& form, Api& api) {
  Submitted result;
  const auto note = [&](const std::string& name, const absl::Status& status) {
    result.status.Update(status);
    if (!status.ok()) result.refusals.emplace(name, Printable(status.message()));
  };
  const std::vector<RequestField> fields = FormFields(api);
  v1::SubmitRunRequest submission;
  v1::Comparison& request = *submission.mutable_comparison();
  for (const RequestField& field : fields)
    note(field.setting().flag(), Read(form, field, api.chunks(), request));
  const RequestField labels(*v1::Comparison::descriptor()->FindFieldByName("labels"));
  note(kLabelField, Fill(labels, LinesOf(form, kLabelField), request));
  // To pass over one would run other work than was asked for.
  for (const auto& entry : form.pairs) {
    const auto is_named = [&](const RequestField& field) {
      return entry.first == field.setting().flag() ||
             (field.setting().is_path() && entry.first == FilesName(field));
    };
    if (entry.first != kLabelField && std::ranges::none_of(fields, is_named))
      note("", Refusal("this server's form has no field ", Quoted(entry.first)));
  }
  if (result.status.ok()) note("model", CheckExternalData(request, api));
  if (!result.status.ok()) return result;

  const absl::StatusOr<v1::Run> run = api.SubmitRun(submission);
  if (run.ok()) return {run->run_id()};
  note(FieldOf(std::string(run.status().message()), request, fields), run.status());
  return result;
}

absl::StatusOr<v1::Run> RunAgain(const std::string& run_id, Api& api) {
  ASSIGN_OR_RETURN(const v1::Run earlier, api.runs().Get(run_id));
  v1::SubmitRunRequest submission;
  v1::Comparison& request = *submission.mutable_comparison();
  ASSIGN_OR_RETURN(request, api.SubmissionOf(run_id));
  if (earlier.comparison().has_seed()) request.set_seed(earlier.comparison().seed());
  request.clear_suite();
  request.clear_case_name();
  request.clear_labels();
  (*request.mutable_labels())["repeats"] = run_id;
  absl::StatusOr<v1::Run> run = api.SubmitRun(std::move(submission));
  if (!absl::IsNotFound(run.status())) return run;
  return absl::FailedPreconditionError(
      "the server no longer has this run's files; submit them in a new comparison");
}

}  // namespace zooparity
