#include "server/workflows/suite/suite.h"

#include <algorithm>

#include "core/base/refusal.h"
#include "models/zoo/zoo.h"
#include "server/engine/request/fields.h"
#include "server/engine/verdict/known_faults.h"
#include "server/workflows/gate/case_result.h"

namespace zooparity {

Suite BenchmarkSuite() {
  Suite suite{.name = "zoo-1"};
  for (const ZooModel& model : Zoo()) {
    v1::Comparison& request = suite.cases.emplace_back();
    request.set_suite(suite.name);
    request.set_case_name(model.name);
    request.set_model(model.name);
    for (const char* side : {"onednn", "cudnn", "cudnn:math=tf32"}) request.add_backends(side);
    request.set_seed(1);
    request.set_batch(4);
    // The repeats show whether a side gives the same bits, and time a step that is warm.
    request.set_repeat(3);
  }
  return suite;
}

void ChangeLabels(const LabelChanges& changes,
                  google::protobuf::Map<std::string, std::string>& labels) {
  for (const auto& [name, value] : changes) {
    labels[name] = value;
    if (value.empty()) labels.erase(name);
  }
}

absl::StatusOr<Suite> ChooseCases(Suite suite, const SuiteChoice& choice) {
  const auto is_chosen_by = [](const std::string& pattern, const v1::Comparison& each) {
    return Matches(pattern, each.case_name());
  };
  for (const std::string& pattern : choice.only) {
    if (std::ranges::none_of(suite.cases, std::bind_front(is_chosen_by, pattern)))
      return Refusal(suite.name, " has no case '", pattern, "'");
  }
  std::erase_if(suite.cases, [&](const v1::Comparison& each) {
    return !choice.only.empty() &&
           std::ranges::none_of(choice.only, [&](const std::string& pattern) {
             return is_chosen_by(pattern, each);
           });
  });
  for (v1::Comparison& request : suite.cases) {
    // Merging alone would append to a list.
    for (const RequestField& field : RequestFields()) {
      if (field.IsSet(choice.overrides)) field.Clear(request);
    }
    request.MergeFrom(choice.overrides);
    ChangeLabels(choice.labels, *request.mutable_labels());
  }
  ChangeLabels(choice.labels, suite.labels);
  suite.is_partial |= !choice.only.empty() || !choice.overrides.backends().empty();
  return suite;
}

v1::SuiteReport UnbegunSuite(const std::string& name, const absl::Status& error) {
  v1::SuiteReport report = BeginSuiteReport(name);
  v1::Comparison whole;
  whole.set_case_name("the suite");
  *report.add_cases() = Gate().Judge(whole, error);
  Conclude(report);
  return report;
}

}  // namespace zooparity
