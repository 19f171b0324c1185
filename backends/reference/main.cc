#include "backends/reference/reference_backend.h"
#include "backends/worker/worker.h"
#include "core/base/status_macros.h"

namespace zooparity::reference {
namespace {

absl::StatusOr<std::unique_ptr<Backend>> Create(const OptionValues& options) {
  RETURN_IF_ERROR(UseThreads(options).status());
  return std::make_unique<ReferenceBackend>(options.at("strict") == "on");
}

}  // namespace
}  // namespace zooparity::reference

int main() {
  return zooparity::WorkerMain({.summary = "fp64 in plain loops: the specification, and slow",
                                .options = zooparity::WithRewritingOptions(
                                    "f64", {zooparity::ThreadsOption(), zooparity::StrictOption()}),
                                .type = zooparity::DATA_TYPE_F64,
                                .create = zooparity::reference::Create});
}
