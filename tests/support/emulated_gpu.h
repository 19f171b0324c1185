#ifndef ZOOPARITY_TESTS_SUPPORT_EMULATED_GPU_H_
#define ZOOPARITY_TESTS_SUPPORT_EMULATED_GPU_H_

// The variables of the environment that judge_with_emulated_gpu reads. Each holds a number.

namespace zooparity {

inline constexpr const char* kEmulatedFreeBytes = "EMULATED_GPU_FREE_BYTES";
inline constexpr const char* kEmulatedFlipsBits = "EMULATED_GPU_FLIPS_BITS";
inline constexpr const char* kEmulatedLaunchesBeforeFailure =
    "EMULATED_GPU_LAUNCHES_BEFORE_FAILURE";

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_EMULATED_GPU_H_
