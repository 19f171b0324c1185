#ifndef ZOOPARITY_BACKENDS_ONEDNN_ARM_ISA_H_
#define ZOOPARITY_BACKENDS_ONEDNN_ARM_ISA_H_

#include <string>

#include "absl/strings/str_cat.h"

namespace zooparity::onednn {

// On Arm, dnnl::get_effective_cpu_isa gives numbers that its public header has only x86 names for.
// These are the names of its cpu/aarch64/cpu_isa_traits.hpp.
inline std::string ArmIsaName(unsigned effective) {
  switch (effective) {
    case 0x0:
      return "none";
    case 0x1:
      return "asimd";
    case 0x3:
      return "sve_128";
    case 0x7:
      return "sve_256";
    case 0xf:
      return "sve_384";
    // Releases differ.
    case 0x1f:
    case 0x27:
      return "sve_512";
    default:
      return absl::StrCat("arm_0x", absl::Hex(effective));
  }
}

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_ARM_ISA_H_
