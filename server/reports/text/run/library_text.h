#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_LIBRARY_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_LIBRARY_TEXT_H_

#include <string>
#include <vector>

#include "server/reports/common/table.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// One row for the changes that differ only in their layers.
std::vector<Row> FoldChanges(const std::vector<v1::ImplementationChange>& changes);

// The builds that the sides loaded, and the implementations that changed with them. Empty if no
// side names a library, and otherwise begins with a blank line.
std::string DescribeLibraries(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_LIBRARY_TEXT_H_
