#include "backends/recording/fingerprint.h"

#include <algorithm>

namespace zooparity {
namespace {

constexpr size_t kWordsPerChunk = size_t{1} << 15;

#ifdef __x86_64__
__attribute__((target_clones("arch=x86-64-v4", "default")))
#endif
uint64_t
SumTerms(const uint32_t* words, size_t begin, size_t end) {
  uint64_t sum = 0;
  for (size_t index = begin; index < end; ++index) sum += FingerprintTerm(index, words[index]);
  return sum;
}

}  // namespace

uint64_t Fingerprint(const std::byte* memory, size_t bytes) {
  const auto* const words = reinterpret_cast<const uint32_t*>(memory);
  const size_t count = bytes / sizeof(uint32_t);
  uint64_t sum = 0;
#pragma omp parallel for reduction(+ : sum) if (count > kWordsPerChunk)
  for (size_t begin = 0; begin < count; begin += kWordsPerChunk) {
    sum += SumTerms(words, begin, std::min(begin + kWordsPerChunk, count));
  }
  return sum;
}

}  // namespace zooparity
