#ifndef ZOOPARITY_MODELS_INPUTS_RANDOM_H_
#define ZOOPARITY_MODELS_INPUTS_RANDOM_H_

#include <cstdint>
#include <span>
#include <string>

namespace zooparity {

// Seeded tensors. Value i depends on (seed, name, i) alone, and has the same bits for any thread
// count, CPU and C library.

// Uniform in [-limit, limit].
void FillUniform(uint64_t seed, const std::string& name, double limit, std::span<float> values);

// Normal with mean 0.
void FillNormal(uint64_t seed, const std::string& name, double deviation, std::span<float> values);

// A dropout mask: 0 with probability `dropped`, and otherwise 1 / (1 - dropped).
void FillMask(uint64_t seed, const std::string& name, double dropped, std::span<float> values);

// Whole numbers from 0 up to `count`.
void FillIndices(uint64_t seed, const std::string& name, int64_t count, std::span<float> values);

// For sequences of `length` that are padded at the end: ones for at least half of each, then zeros.
void FillPaddingMask(uint64_t seed, const std::string& name, int64_t length,
                     std::span<float> values);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_RANDOM_H_
