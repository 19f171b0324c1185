#ifndef ZOOPARITY_BACKENDS_CUDNN_NVIDIA_LIBRARIES_H_
#define ZOOPARITY_BACKENDS_CUDNN_NVIDIA_LIBRARIES_H_

#include <filesystem>
#include <map>
#include <string>

namespace zooparity::cudnn {

// The file that the loader would take for each of NVIDIA's libraries, by its soname. The file is
// empty for one that is missing.
using NvidiaLibraries = std::map<std::string, std::string>;

// Finds those that `program` needs, and extends this process's LD_LIBRARY_PATH so that the program
// finds the same. The order is:
//   1. LD_LIBRARY_PATH as it was given;
//   2. NVIDIA's wheels in the Python environment at `prefix`, if it is one;
//   3. the program's own search path, and the system;
//   4. if one is still missing, NVIDIA's wheels for the python3 on the PATH.
NvidiaLibraries FindNvidiaLibraries(const std::filesystem::path& program,
                                    const std::filesystem::path& prefix, int cuda_major);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_NVIDIA_LIBRARIES_H_
