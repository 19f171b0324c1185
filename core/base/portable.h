#ifndef ZOOPARITY_CORE_BASE_PORTABLE_H_
#define ZOOPARITY_CORE_BASE_PORTABLE_H_

// Marks a function that a GPU runs too. A header that has one includes nothing but the standard
// library and other such headers.
#ifdef __CUDACC__
#define ZOOPARITY_HOST_DEVICE __host__ __device__
#else
#define ZOOPARITY_HOST_DEVICE
#endif

namespace zooparity {

// std::max takes references, which keeps some loops from being vectorised. A NaN in `b` is ignored.
ZOOPARITY_HOST_DEVICE inline double Larger(double a, double b) { return b > a ? b : a; }
ZOOPARITY_HOST_DEVICE inline double Smaller(double a, double b) { return b < a ? b : a; }

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_PORTABLE_H_
