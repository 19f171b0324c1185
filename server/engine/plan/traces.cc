#include "server/engine/plan/traces.h"

#include <google/protobuf/util/field_mask_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

using google::protobuf::util::FieldMaskUtil;
using google::protobuf::util::MessageDifferencer;

// The first three are files, which have other paths on another machine.
constexpr std::array kWorkFields = {"model", "weights",    "data",         "seed",    "steps",
                                    "batch", "image_size", "classes",      "mode",    "loss",
                                    "lr",    "momentum",   "weight_decay", "dropout", "preset",
                                    "mean",  "std",        "resize"};
constexpr size_t kPathFields = 3;

google::protobuf::FieldMask MaskOf(std::span<const char* const> fields) {
  google::protobuf::FieldMask mask;
  for (const char* field : fields) mask.add_paths(field);
  return mask;
}

v1::Comparison Part(const v1::Comparison& request, std::span<const char* const> fields) {
  v1::Comparison part = request;
  FieldMaskUtil::TrimMessage(MaskOf(fields), &part);
  return part;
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

std::string FlagOf(const char* field) { return "--" + absl::StrReplaceAll(field, {{"_", "-"}}); }

absl::Status CheckSameWork(const v1::Comparison& request, const v1::Comparison& work) {
  for (const char* const& field : std::span(kWorkFields).subspan(kPathFields)) {
    const v1::Comparison asked = Part(request, {&field, 1});
    if (asked.ByteSizeLong() > 0 && !MessageDifferencer::Equals(asked, Part(work, {&field, 1})))
      return Refusal("the trace was not recorded with this ", FlagOf(field), "; leave it out");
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
      request.explain() || !request.inject().empty() || IsOneOperation(request)) {
    return Refusal(
        "a trace has run already, and takes no --repeat, --seeds, --until-fail, --stress, "
        "--explain or --inject");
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
  work.MergeFrom(Part(request, std::span(kWorkFields).first(kPathFields)));
  request.clear_mean();
  request.clear_std();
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

v1::Comparison WorkOf(const v1::Comparison& request) { return Part(request, kWorkFields); }

std::optional<std::string> FirstOtherFlag(const TraceSummary& a, const TraceSummary& b) {
  v1::Comparison one = a.work(), other = b.work();
  // Under --seeds, the run that was kept need not be of the first.
  one.set_seed(a.seed());
  other.set_seed(b.seed());
  for (const char* const& field : std::span(kWorkFields).subspan(kPathFields)) {
    if (!MessageDifferencer::Equals(Part(one, {&field, 1}), Part(other, {&field, 1})))
      return FlagOf(field);
  }
  return std::nullopt;
}

}  // namespace zooparity
