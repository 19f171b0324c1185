#ifndef ZOOPARITY_TESTS_FUZZ_PARSERS_H_
#define ZOOPARITY_TESTS_FUZZ_PARSERS_H_

#include <map>
#include <string>

#include "core/base/file.h"

namespace zooparity {

// By name, each parser of this project with what a run does to its result. One may refuse the file
// in any way; it aborts if what it accepted is inconsistent.
const std::map<std::string, void (*)(const File&)>& FuzzTargets();

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_FUZZ_PARSERS_H_
