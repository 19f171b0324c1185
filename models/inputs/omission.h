#ifndef ZOOPARITY_MODELS_INPUTS_OMISSION_H_
#define ZOOPARITY_MODELS_INPUTS_OMISSION_H_

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/file.h"

namespace zooparity {

// Finds out how much of a RecordIO file its index leaves out. That takes a read for each listed
// record, so of a long index it looks only behind those that are the likeliest to precede a gap.
class OmissionFinder {
 public:
  // Takes each listed record, in file order. `follows_key` says that its key is one more than the
  // last one's.
  void Add(int64_t offset, bool follows_key);

  // A sentence for v1.Report.notes. Empty if nothing was found to be left out.
  std::string Describe(const File& records, const std::string& index_name) const;

 private:
  // From one listed record to the next.
  struct Stride {
    bool skips_keys;
    int64_t length;
    int64_t start;

    auto operator<=>(const Stride&) const = default;
  };

  // A heap, whose top is the least likely.
  std::vector<Stride> suspects_;
  int64_t count_ = 0;
  int64_t first_ = 0;
  int64_t last_ = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_OMISSION_H_
