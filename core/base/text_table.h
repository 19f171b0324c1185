#ifndef ZOOPARITY_CORE_BASE_TEXT_TABLE_H_
#define ZOOPARITY_CORE_BASE_TEXT_TABLE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/base/file.h"

namespace zooparity {

using RowVisitor =
    absl::FunctionRef<absl::Status(int64_t line_number, std::span<const std::string> fields)>;

// Reads a table whose rows begin with a number, as those of .lst and .idx files do, however an
// editor or a spreadsheet saved it: with tabs, commas, semicolons or spaces between fields that may
// be quoted. Blank lines, comments and headings above the first row are passed over. Stops at the
// visitor's first error, and puts the file and the line before it.
absl::Status ReadTextTable(const File& file, RowVisitor visit);

// A finite number, with a decimal point or a decimal comma. "1,000" could be two numbers, and so is
// neither.
std::optional<double> ParseNumber(absl::string_view field);

// A whole number from 0 to 2^53.
std::optional<int64_t> ParseWholeNumber(absl::string_view field);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_TEXT_TABLE_H_
