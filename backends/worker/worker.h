#ifndef ZOOPARITY_BACKENDS_WORKER_WORKER_H_
#define ZOOPARITY_BACKENDS_WORKER_WORKER_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/worker/options.h"

namespace zooparity {

// What a backend's main function hands to the worker.
struct BackendDefinition {
  std::string summary;
  std::vector<v1::BackendOption> options;
  DataType type = DATA_TYPE_F32;
  // See wire.Description.
  std::vector<std::string> switches;
  bool uses_gpu = false;
  // With LibraryOption: the library that the worker was built for, and one of its functions.
  std::string soname;
  std::string symbol;
  // Called at most once. Unavailable, with the reason, where the backend cannot run.
  std::function<absl::StatusOr<std::unique_ptr<Backend>>(const OptionValues&)> create;
};

// Serves the server that spawned this process until it goes away. Returns the exit code.
int WorkerMain(const BackendDefinition& definition);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_WORKER_H_
