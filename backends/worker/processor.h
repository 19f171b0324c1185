#ifndef ZOOPARITY_BACKENDS_WORKER_PROCESSOR_H_
#define ZOOPARITY_BACKENDS_WORKER_PROCESSOR_H_

#include <string>

namespace zooparity {

// Such as "AMD EPYC 9655" or "Arm Neoverse-V2". Different models get different names.
std::string ProcessorName(const std::string& cpuinfo_path = "/proc/cpuinfo");

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_PROCESSOR_H_
