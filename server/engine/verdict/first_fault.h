#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_FIRST_FAULT_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_FIRST_FAULT_H_

#include <optional>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// From the report of a run that is under way: a short, decided report of its first finding that the
// gate will not tolerate, if it has one. It stands in for the whole if the run never ends.
std::optional<v1::Report> ReportOfFirstFault(const v1::Report& so_far);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_FIRST_FAULT_H_
