#ifndef ZOOPARITY_BACKENDS_WORKER_EMBEDDING_ROWS_H_
#define ZOOPARITY_BACKENDS_WORKER_EMBEDDING_ROWS_H_

#include <cmath>
#include <cstdint>
#include <optional>

namespace zooparity {

// The row that an index of EMBEDDING picks, if any. NaN picks none.
inline std::optional<int64_t> RowAt(double index, int64_t rows) {
  const double whole = std::trunc(index);
  const double row = whole < 0 ? whole + static_cast<double>(rows) : whole;
  const bool is_inside = row >= 0 && row < static_cast<double>(rows);
  return is_inside ? std::optional(static_cast<int64_t>(row)) : std::nullopt;
}

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_EMBEDDING_ROWS_H_
