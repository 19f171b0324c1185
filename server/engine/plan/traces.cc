#include "server/engine/plan/traces.h"

#include <google/protobuf/util/field_mask_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <filesystem>

#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

using google::protobuf::util::FieldMaskUtil;
using google::protobuf::util::MessageDifferencer;

// Only the given fields of a request.
v1::Comparison Part(const v1::Comparison& request, const std::vector<RequestField>& fields) {
  google::protobuf::FieldMask mask;
  for (const RequestField& field : fields) mask.add_paths(field.descriptor().name());
  v1::Comparison part = request;
  FieldMaskUtil::TrimMessage(mask, &part);
  return part;
}

// The fields that define the work, but for its files, which have other paths on another machine.
std::vector<RequestField> ComparedFields() {
  std::vector<RequestField> fields = FieldsWith(&v1::Setting::defines_work);
  std::erase_if(fields, [](const RequestField& field) { return field.setting().is_path(); });
  return fields;
}

std::string FileNameOf(const Trace& trace) {
  return Printable(std::filesystem::path(trace.file().name()).filename().string());
}

v1::Comparison RecordedWork(const Traces& traces) {
  const Trace& first = *traces.begin()->second;
  const TraceSummary& summary = first.summary();
  v1::Comparison work = WorkOf(summary.work());
  work.set_model(ModelOf(first));
  work.set_seed(summary.seed());
  work.set_steps(std::max(work.steps(), 1));
  for (const auto& [side, trace] : traces) {
    for (int run = 0; run < trace->runs(); ++run)
      work.set_steps(std::max(work.steps(), trace->steps(run)));
  }
  return work;
}

absl::Status CheckSameWork(const v1::Comparison& request, const v1::Comparison& work) {
  for (const RequestField& field : ComparedFields()) {
    if (field.IsSet(request) &&
        !MessageDifferencer::Equals(Part(request, {field}), Part(work, {field})))
      return Refusal("the trace was not recorded with this ", field.Label(), "; leave it out");
  }
  return absl::OkStatus();
}

}  // namespace

std::string ModelOf(const Trace& trace) {
  const TraceSummary& summary = trace.summary();
  if (!summary.work().model().empty()) return summary.work().model();
  return summary.model().empty() ? FileNameOf(trace) : Printable(summary.model());
}

absl::StatusOr<Traces> OpenTraces(const v1::Comparison& request, const Files& files) {
  Traces traces;
  for (int side = 0; side < request.backends_size(); ++side) {
    const std::optional<std::string> path = TracePath(request.backends(side));
    if (!path) continue;
    if (path->empty()) return Refusal("the side of a trace is trace:FILE");
    ASSIGN_OR_RETURN(File file, files.Open(*path));
    ASSIGN_OR_RETURN(traces[side], Trace::Open(std::move(file)));
    if (traces[side]->runs() == 0 && traces[side]->summary().gap().empty())
      return Refusal(*path, ": it holds no step");
  }
  return traces;
}

absl::StatusOr<v1::Comparison> WithWorkOf(const Traces& traces, v1::Comparison request) {
  if (request.repeat() > 1 || request.seeds() > 1 || request.until_fail() || request.stress() ||
      !request.inject().empty() || IsOneOperation(request)) {
    return Refusal(
        "a trace has run already, and takes no --repeat, --seeds, --until-fail, --stress "
        "or --inject");
  }
  int runs = 1;
  for (const auto& [side, trace] : traces) {
    runs = std::max(runs, trace->runs());
    if (!trace->summary().has_work() && !HasOnlyTraces(request))
      return Refusal(
          trace->file().name(),
          ": it is not of a side of zooparity's own, so only other traces can be set against it");
  }
  v1::Comparison work = RecordedWork(traces);
  RETURN_IF_ERROR(CheckSameWork(request, work));
  work.MergeFrom(Part(request, FieldsWith(&v1::Setting::is_path)));
  // Merging would append to a list. CheckSameWork has shown that nothing is lost.
  ClearFieldsWith(&v1::Setting::defines_work, request);
  request.MergeFrom(work);
  request.set_repeat(runs);
  return request;
}

absl::StatusOr<Job::Side> PlanTracedSide(const std::shared_ptr<const Trace>& trace) {
  const std::string& name = trace->summary().side().backend();
  Job::Side side{
      .spec = {.text = name.empty() ? kTracePrefix + FileNameOf(*trace) : Printable(name)},
      .takes_inputs = false,
      .needs_memory = false,
      .is_recordable = false,
      .trace = trace};
  if (trace->runs() == 0) return side;
  ASSIGN_OR_RETURN(Trace::Step first, trace->Load(0, 0));
  side.program = first.manifest.program();
  side.first_step = std::make_shared<Trace::Step>(std::move(first));
  return side;
}

v1::Comparison WorkOf(const v1::Comparison& request) {
  return Part(request, FieldsWith(&v1::Setting::defines_work));
}

std::optional<std::string> FirstOtherFlag(const TraceSummary& a, const TraceSummary& b) {
  v1::Comparison one = a.work(), other = b.work();
  // Under --seeds, the run that was kept need not be of the first.
  one.set_seed(a.seed());
  other.set_seed(b.seed());
  for (const RequestField& field : ComparedFields()) {
    if (!MessageDifferencer::Equals(Part(one, {field}), Part(other, {field}))) return field.Label();
  }
  return std::nullopt;
}

}  // namespace zooparity
