// The worker that the server starts. It links none of NVIDIA's libraries, so it runs anywhere. It
// finds them and becomes the real worker, or else says why the backend is unavailable.
//
// With --libraries it only prints a line for each library: its soname, a tab, and its file if any.

#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "backends/cudnn/definition.h"
#include "backends/cudnn/nvidia_libraries.h"

namespace zooparity::cudnn {
namespace {

// 0 in a build without CUDA.
constexpr int kCudaMajor = ZOOPARITY_CUDA_MAJOR;

// Returns only if it cannot, with the reason.
std::string Become(const std::filesystem::path& worker, const NvidiaLibraries& libraries) {
  if (kCudaMajor == 0) return "this build was made without the CUDA toolkit and cuDNN 9";
  std::vector<std::string> missing;
  for (const auto& [soname, file] : libraries) {
    if (file.empty()) missing.push_back(soname);
  }
  if (!missing.empty()) {
    return absl::StrCat("NVIDIA's libraries were not found (", absl::StrJoin(missing, ", "),
                        "); get them with: pip install nvidia-cudnn-cu", kCudaMajor,
                        " 'cuda-toolkit[cublas,cudart,nvrtc]==", kCudaMajor, ".*'");
  }
  execl(worker.c_str(), worker.c_str(), nullptr);
  return absl::StrCat("cannot start ", worker.native(), ": ",
                      std::generic_category().message(errno));
}

int Main(bool only_list) {
  std::error_code ignored;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", ignored);
  const std::filesystem::path worker = self.parent_path() / "cuda" / self.filename();
  const std::filesystem::path prefix = self.parent_path().parent_path().parent_path();
  const NvidiaLibraries libraries =
      kCudaMajor == 0 ? NvidiaLibraries() : FindNvidiaLibraries(worker, prefix, kCudaMajor);
  if (only_list) {
    for (const auto& [soname, file] : libraries) std::cout << soname << "\t" << file << "\n";
    return 0;
  }
  return WorkerMain(Definition([reason = Become(worker, libraries)](const auto& /*options*/) {
    return absl::UnavailableError(reason);
  }));
}

}  // namespace
}  // namespace zooparity::cudnn

int main(int argc, char** argv) {
  return zooparity::cudnn::Main(argc == 2 && std::string_view(argv[1]) == "--libraries");
}
