#ifndef ZOOPARITY_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_
#define ZOOPARITY_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_

#include "backends/backend.h"
#include "backends/reference/families.h"
#include "backends/worker/host_device.h"

namespace zooparity::reference {

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(bool strict = false) : device_(strict) {}

  Facts Environment() const override;
  Device& device() override { return device_; }
  absl::StatusOr<Kernel> Prepare(const Problem& problem) override;

 private:
  HostDevice device_;
};

}  // namespace zooparity::reference

#endif  // ZOOPARITY_BACKENDS_REFERENCE_REFERENCE_BACKEND_H_
