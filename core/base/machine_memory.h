#ifndef ZOOPARITY_CORE_BASE_MACHINE_MEMORY_H_
#define ZOOPARITY_CORE_BASE_MACHINE_MEMORY_H_

namespace zooparity {

// In bytes: the machine's, or less where this process's cgroup has a limit.
struct MachineMemory {
  double total;
  double free;
};

MachineMemory ReadMemory();

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_MACHINE_MEMORY_H_
