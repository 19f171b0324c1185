#ifndef ZOOPARITY_CORE_BASE_REST_THREADS_H_
#define ZOOPARITY_CORE_BASE_REST_THREADS_H_

#include <omp.h>

namespace zooparity {

// OpenMP's threads spin for up to 20 ms after their work, on the cores that the process whose turn
// comes next is timed on. This ends them; the next parallel region starts others.
inline void RestThreads() { omp_pause_resource_all(omp_pause_soft); }

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_REST_THREADS_H_
