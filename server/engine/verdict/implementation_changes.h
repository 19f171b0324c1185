#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_IMPLEMENTATION_CHANGES_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_IMPLEMENTATION_CHANGES_H_

#include "zooparity/program.pb.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Lists in `reported` each operation that both sides have, and ran with different implementations.
void ListImplementationChanges(const Manifest& baseline, const Manifest& side, v1::Side& reported);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_IMPLEMENTATION_CHANGES_H_
