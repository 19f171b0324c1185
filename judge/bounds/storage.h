#ifndef ZOOPARITY_JUDGE_BOUNDS_STORAGE_H_
#define ZOOPARITY_JUDGE_BOUNDS_STORAGE_H_

#include "judge/bounds/assess.h"
#include "judge/bounds/expectation.h"

// A result of 16 bits is one that was computed as in fp32, and then rounded once. So it is held to
// the fp32 bounds, but stands for any value that rounds to it. That is far sharper than adding the
// format's unit to the bounds would be, which would let a sum held in 16 bits pass.
namespace zooparity::audit {

// Of a result against its exact values, with no room for storing it.
struct PlainErrors {
  // Both are sums of squares.
  double errors = 0, exacts = 0;
  double largest_exact = 0;
};

// Completes the assessment of `size` elements that were given that room.
Assessment WithPlainErrors(Assessment assessment, DataType type, int64_t size,
                           const PlainErrors& plain);

// Whole, with each exact value moved towards the recorded one by as much as storing it explains.
Expectation AllowingForStorage(const Recorded& recorded, Expectation expected);

// Assess, for a result of 16 bits.
Assessment AssessStored(const Recorded& recorded, const Expectation& given,
                        const Rounding& rounding);

// Assess, for integers and booleans. Each must be what its exact value becomes when it is stored.
// A result that fp64 cannot hold exactly stays unchecked.
Assessment AssessIntegers(const Recorded& recorded, const Expectation& given,
                          const Rounding& rounding);

// False for integers so large that reading them as fp64 may have rounded them.
bool IsReadExactly(const Recorded& tensor);

// Assess, with no room for storing the result, whatever its type.
Assessment AssessAsGiven(const Recorded& recorded, const Expectation& expected,
                         const Rounding& rounding);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_STORAGE_H_
