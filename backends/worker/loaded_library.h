#ifndef ZOOPARITY_BACKENDS_WORKER_LOADED_LIBRARY_H_
#define ZOOPARITY_BACKENDS_WORKER_LOADED_LIBRARY_H_

#include <string>
#include <vector>

namespace zooparity {

// The file that `symbol` really comes from, and then the library's other parts that are loaded:
// those whose names begin as `soname` does.
std::vector<std::string> LoadedFiles(const std::string& soname, const std::string& symbol);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_LOADED_LIBRARY_H_
