#ifndef ZOOPARITY_CORE_BASE_VECTORIZED_H_
#define ZOOPARITY_CORE_BASE_VECTORIZED_H_

// Loops that use the widest vector instructions of the machine that runs them.

namespace zooparity {

enum class VectorLevel { kBaseline, kAvx2, kAvx512 };

inline VectorLevel BestVectorLevel() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return VectorLevel::kBaseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return has_avx512 ? VectorLevel::kAvx512 : VectorLevel::kAvx2;
#else
  return VectorLevel::kBaseline;
#endif
}

// Only tests lower it.
inline VectorLevel vector_level = BestVectorLevel();

// GCC 12.2 can conclude that a function has no effect once it has optimised its loops, and then
// drops the calls to it. The barrier tells it that there is one.
template <typename Code>
void RunOpaquely(const Code& code) {
  asm volatile("" ::: "memory");
  code();
}

#ifdef __x86_64__
template <typename Code>
[[gnu::flatten, gnu::target("avx2,fma")]] void WithAvx2(const Code& code) {
  RunOpaquely(code);
}

template <typename Code>
[[gnu::flatten, gnu::target("avx2,fma,avx512f,avx512vl,avx512dq,avx512bw")]] void WithAvx512(
    const Code& code) {
  RunOpaquely(code);
}
#endif

template <typename Code>
[[gnu::flatten, gnu::noinline]] void WithBaseline(const Code& code) {
  RunOpaquely(code);
}

// Runs `code`, which is compiled once for each level, together with all that it calls. So it should
// hold nothing but the loop.
template <typename Code>
void Vectorized(const Code& code) {
#ifdef __x86_64__
  if (vector_level == VectorLevel::kAvx512) return WithAvx512(code);
  if (vector_level == VectorLevel::kAvx2) return WithAvx2(code);
#endif
  WithBaseline(code);
}

// Calls step(i) for each i below `kCount`. No step may read what another writes.
template <int kCount, typename Step>
void InStep(const Step& step) {
#pragma omp simd
  for (int i = 0; i < kCount; ++i) step(i);
}

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_VECTORIZED_H_
