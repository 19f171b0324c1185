#include "server/workflows/suite/suite.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/zoo/zoo.h"
#include "server/engine/request/fields.h"
#include "server/engine/verdict/known_faults.h"

namespace zooparity {
namespace {

std::string PathOf(const v1::RunSuiteRequest& request) {
  return request.path().empty() ? "suite.yaml" : request.path();
}

absl::StatusOr<v1::Suite> WrittenSuite(const v1::RunSuiteRequest& request, const Files& files) {
  if (request.has_yaml()) return ParseSuite(request.yaml(), PathOf(request), files);
  if (!request.has_suite()) {
    const auto file = request.files().find(PathOf(request));
    if (file != request.files().end()) return ParseSuite(file->second, file->first, files);
    return Refusal("the request has no `suite`, no `yaml`, and no file ", PathOf(request));
  }
  v1::Suite suite = request.suite();
  if (suite.name().empty()) return Refusal("the suite has no name");
  if (suite.cases().empty() || suite.cases_size() > kMostCases)
    return Refusal("a suite must have 1 to ", kMostCases, " cases");
  for (v1::Comparison& each : *suite.mutable_cases()) {
    if (each.case_name().empty()) each.set_case_name(ModelName(each.model()));
    if (!each.has_seed()) each.set_seed(1);
  }
  return suite;
}

absl::Status KeepOnly(const google::protobuf::RepeatedPtrField<std::string>& patterns,
                      v1::Suite& suite) {
  if (patterns.empty()) return absl::OkStatus();
  std::set<std::string> chosen;
  for (const std::string& pattern : patterns) {
    bool matches = false;
    for (const v1::Comparison& each : suite.cases()) {
      if (!Matches(pattern, each.case_name())) continue;
      chosen.insert(each.case_name());
      matches = true;
    }
    if (!matches) return Refusal(suite.name(), " has no case '", pattern, "'");
  }
  auto& cases = *suite.mutable_cases();
  const auto is_left_out = [&](const v1::Comparison& each) {
    return !chosen.contains(each.case_name());
  };
  cases.erase(std::remove_if(cases.begin(), cases.end(), is_left_out), cases.end());
  suite.set_partial(true);
  return absl::OkStatus();
}

}  // namespace

v1::Suite BenchmarkSuite() {
  v1::Suite suite;
  suite.set_name("zoo-2");
  for (const ZooModel& model : Zoo()) {
    v1::Comparison& request = *suite.add_cases();
    request.set_model(model.name);
    for (const char* side : {"onednn", "cudnn", "cudnn:math=tf32"}) request.add_backends(side);
    request.set_batch(4);
    // The repeats show whether a side gives the same bits, and time a step that is warm.
    request.set_repeat(3);
  }
  return suite;
}

// The second version only added models.
bool IsResultOfBenchmark(const v1::SuiteReport& report) {
  return report.suite() == "zoo-1" || report.suite() == BenchmarkSuite().name();
}

void ChangeLabels(const LabelChanges& changes,
                  google::protobuf::Map<std::string, std::string>& labels) {
  for (const auto& [name, value] : changes) {
    labels[name] = value;
    if (value.empty()) labels.erase(name);
  }
}

absl::StatusOr<v1::Suite> SuiteOf(const v1::RunSuiteRequest& request, const Files& files) {
  ASSIGN_OR_RETURN(v1::Suite suite, WrittenSuite(request, files));
  RETURN_IF_ERROR(KeepOnly(request.only(), suite));
  if (!request.overrides().backends().empty()) suite.set_partial(true);
  const LabelChanges labels(request.labels().begin(), request.labels().end());
  ChangeLabels(labels, *suite.mutable_labels());

  std::set<std::pair<std::string, uint64_t>> taken;
  size_t bytes = 0;
  for (v1::Comparison& each : *suite.mutable_cases()) {
    // Merging alone would append to a list.
    for (const RequestField& field : RequestFields()) {
      if (field.IsSet(request.overrides())) field.Clear(each);
    }
    each.MergeFrom(request.overrides());
    each.set_suite(suite.name());
    each.mutable_labels()->insert(suite.labels().begin(), suite.labels().end());
    ChangeLabels(labels, *each.mutable_labels());
    each.mutable_uploads()->insert(request.uploads().begin(), request.uploads().end());

    if (each.case_name().empty()) return Refusal("a case has neither a model nor a case_name");
    if (!taken.emplace(each.case_name(), each.seed()).second)
      return Refusal(each.case_name(), " with seed ", each.seed(), " is there twice");
    if ((bytes += each.ByteSizeLong()) > kLargestSuiteBytes)
      return Refusal("the suite's cases come to over ", kLargestSuiteBytes >> 20, " MiB");
  }
  return suite;
}

std::string NameOfSuite(const v1::RunSuiteRequest& request) {
  const std::string& name = request.suite().name();
  return name.empty() ? Printable(ModelName(PathOf(request))) : name;
}

}  // namespace zooparity
