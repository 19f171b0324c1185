#include "backends/cudnn/definition.h"

int main() {
  return zooparity::WorkerMain(zooparity::cudnn::Definition([](const auto& /*options*/) {
    return absl::UnavailableError("this build was made without the CUDA toolkit and cuDNN 9");
  }));
}
