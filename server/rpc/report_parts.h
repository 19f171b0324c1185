#ifndef ZOOPARITY_SERVER_RPC_REPORT_PARTS_H_
#define ZOOPARITY_SERVER_RPC_REPORT_PARTS_H_

#include <vector>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Splits a report into parts of about `part_bytes`, which merge back into it. gRPC's default limit
// on a message is 4 MiB, and a report may be far larger.
std::vector<v1::Report> SplitReport(v1::Report report, size_t part_bytes = size_t{1} << 20);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_REPORT_PARTS_H_
