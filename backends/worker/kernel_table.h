#ifndef ZOOPARITY_BACKENDS_WORKER_KERNEL_TABLE_H_
#define ZOOPARITY_BACKENDS_WORKER_KERNEL_TABLE_H_

#include <map>

#include "backends/backend.h"

namespace zooparity {

// Which function prepares which operation. Each family's file adds its own entries.
template <typename Preparer>
class KernelTable {
 public:
  void Add(Opcode opcode, Preparer* preparer) { preparers_[opcode] = preparer; }

  absl::StatusOr<Preparer*> Find(Opcode opcode) const {
    const auto found = preparers_.find(opcode);
    if (found == preparers_.end()) {
      return absl::UnimplementedError("it has no kernel for " + Opcode_Name(opcode));
    }
    return found->second;
  }

 private:
  std::map<Opcode, Preparer*> preparers_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_KERNEL_TABLE_H_
