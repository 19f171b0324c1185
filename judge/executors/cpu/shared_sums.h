#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_SHARED_SUMS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_SHARED_SUMS_H_

#include <functional>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "judge/bounds/recorded.h"
#include "judge/rules/primitives.h"

namespace zooparity::audit {

// A framework's batch norm is several operations that rest on the same long sums. This works each
// out once. It is for one step of one recording, and thread-safe.
class SharedSums {
 public:
  using Sums = std::vector<BoundedValue>;

  // `compute` must depend on nothing but the other arguments. `kept` is the shape of the sums.
  Sums Get(SumOf terms, const std::vector<Recorded>& operands, const Nchw& kept,
           const Rounding& rounding, const std::function<Sums()>& compute);

 private:
  using Key = std::tuple<SumOf, std::vector<Recorded::Identity>, Shape, double>;

  struct Entry {
    std::once_flag once;
    Sums sums;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_SHARED_SUMS_H_
