#ifndef ZOOPARITY_SERVER_REPORTS_COMMON_TABLE_H_
#define ZOOPARITY_SERVER_REPORTS_COMMON_TABLE_H_

#include <string>
#include <vector>

namespace zooparity {

using Row = std::vector<std::string>;

// Rows in aligned columns, each line after `indent`. Control characters in a cell are escaped.
std::string Tabulate(const std::vector<Row>& rows, const std::string& indent = "");

// "11,689,512".
std::string Grouped(int64_t number);

// "1.2e-06", or "0".
std::string Scientific(double number);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_COMMON_TABLE_H_
