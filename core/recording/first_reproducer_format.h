#ifndef ZOOPARITY_CORE_RECORDING_FIRST_REPRODUCER_FORMAT_H_
#define ZOOPARITY_CORE_RECORDING_FIRST_REPRODUCER_FORMAT_H_

#include "absl/status/statusor.h"
#include "core/base/file.h"

// Release 0.1.0 wrote reproducers in a format of their own. docs/reference/formats.md describes it.

namespace zooparity {

// Returns a file of that format as a temporary trace, under the same name, and any other file as it
// is. It checks only what the conversion needs; the reader of traces does the rest.
absl::StatusOr<File> ConvertFirstReproducerFormat(File file);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_FIRST_REPRODUCER_FORMAT_H_
