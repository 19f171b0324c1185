#ifndef ZOOPARITY_SERVER_COMPARISON_INPUTS_H_
#define ZOOPARITY_SERVER_COMPARISON_INPUTS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/recording/recording.h"
#include "server/comparison/job.h"

struct XXH3_state_s;

namespace zooparity {

// The weights and the current batch of a run, made once, in fp32, for every side to copy.
class Inputs {
 public:
  // Makes the weights. `job` must outlive the result.
  static absl::StatusOr<Inputs> Create(const Job& job);

  absl::Status MakeBatch(int step);

  const Recording& recording() const { return recording_; }
  int fd() const { return memory_.get(); }
  // Of the weights and of every batch so far.
  std::string Digest() const;

 private:
  Inputs(const Job& job, Descriptor memory, Recording recording);

  void MakeWeights();
  template <typename Element>
  std::span<Element> Elements(const TensorKey& key) const;
  void AddToDigest(std::span<const std::byte> bytes);

  const Job* job_;
  Descriptor memory_;
  Recording recording_;
  std::shared_ptr<XXH3_state_s> digest_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_COMPARISON_INPUTS_H_
