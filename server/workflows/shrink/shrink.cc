#include "server/workflows/shrink/shrink.h"

#include <set>
#include <string>

#include "core/base/status_macros.h"

namespace zooparity {

absl::StatusOr<v1::Sizes> Shrink(v1::Sizes sizes, const StillFails& fails) {
  const google::protobuf::Reflection& lengths = *v1::Sizes::GetReflection();
  std::set<std::string> passed;
  for (bool shrunk = true; shrunk;) {
    shrunk = false;
    for (int index = 0; index < v1::Sizes::GetDescriptor()->field_count(); ++index) {
      const google::protobuf::FieldDescriptor* const field =
          v1::Sizes::GetDescriptor()->field(index);
      // Powers of two first, from below: many faults need a whole block or vector, and bisection
      // alone would step over those. Then the gap that is left is halved.
      for (int64_t passing = 0, failing = lengths.GetInt64(sizes, field); failing - passing > 1;) {
        const int64_t doubled = passing == 0 ? 1 : 2 * passing;
        const int64_t length = doubled < failing ? doubled : (passing + failing) / 2;
        v1::Sizes smaller = sizes;
        lengths.SetInt64(&smaller, field, length);
        ASSIGN_OR_RETURN(const bool failed,
                         passed.contains(smaller.SerializeAsString()) ? false : fails(smaller));
        if (failed) {
          failing = length;
          sizes = smaller;
          shrunk = true;
        } else {
          passing = length;
          passed.insert(smaller.SerializeAsString());
        }
      }
    }
  }
  return sizes;
}

absl::StatusOr<v1::Shrunk> ShrinkReplay(Runner& runner, const v1::Report& failed) {
  const v1::Comparison& whole = failed.comparison();
  const v1::Finding& cause = failed.findings(0);
  v1::Shrunk shrunk;
  shrunk.set_run_id(failed.run_id());
  *shrunk.mutable_before() = whole.cut();
  const auto fails = [&](const v1::Sizes& sizes) -> absl::StatusOr<bool> {
    v1::Comparison request = whole;
    *request.mutable_cut() = sizes;
    const RunResult smaller = runner.Run(request, /*request_id=*/"");
    // Not every cut is a valid operation.
    if (absl::IsInvalidArgument(smaller.run.status())) return false;
    RETURN_IF_ERROR(smaller.report.status());
    shrunk.set_runs(shrunk.runs() + 1);
    const auto& findings = smaller.report->findings();
    if (findings.empty() || findings[0].side() != cause.side() ||
        findings[0].operation() != cause.operation())
      return false;
    shrunk.set_run_id(smaller.report->run_id());
    return true;
  };
  ASSIGN_OR_RETURN(*shrunk.mutable_after(), Shrink(whole.cut(), fails));
  return shrunk;
}

}  // namespace zooparity
