#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_TRACES_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_TRACES_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/files.h"
#include "server/engine/plan/job.h"

// Requests with a side `trace:FILE`.

namespace zooparity {

// By side.
using Traces = std::map<int, std::shared_ptr<const Trace>>;

absl::StatusOr<Traces> OpenTraces(const v1::Comparison& request, const Files& files);

// The request, with the work that the traces did. It may rename a file, but not ask for other work.
absl::StatusOr<v1::Comparison> WithWorkOf(const Traces& traces, v1::Comparison request);

// Its program is that of its first step.
absl::StatusOr<Job::Side> PlanTracedSide(const std::shared_ptr<const Trace>& trace);

// The fields of a request that decide what is computed.
v1::Comparison WorkOf(const v1::Comparison& request);

// For two summaries that have `work`: a flag whose values differ between them, such as "--lr".
// The paths of files do not count.
std::optional<std::string> FirstOtherFlag(const TraceSummary& a, const TraceSummary& b);

// The name that a report gives the model of this trace.
std::string ModelOf(const Trace& trace);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_TRACES_H_
