#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_INPUTS_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_INPUTS_H_

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/recording/recording.h"
#include "server/engine/plan/job.h"

struct XXH3_state_s;

namespace zooparity {

// The weights, and the current batch and masks, made once, in fp32, for every side to copy.
class Inputs {
 public:
  // `job` must outlive the result.
  static absl::StatusOr<Inputs> Create(const Job& job);

  // Makes what is not there yet for this step of this seed.
  absl::Status Make(uint64_t seed, int step);

  // Begins to make the images of that step on another thread. The recording stays as it is.
  void Anticipate(uint64_t seed, int step);

  const Recording& recording() const { return recording_; }
  int fd() const { return memory_.get(); }
  // Of all that was made so far. Empty if no side takes inputs.
  std::string Digest() const;

 private:
  struct Batch {
    std::vector<float> images;
    std::vector<int32_t> labels;
  };

  Inputs(const Job& job, Descriptor memory, Recording recording);

  void MakeWeights(uint64_t seed);
  absl::Status MakeBatch(uint64_t seed, int step);
  // Empty for a tensor that the step does not have.
  template <typename Element>
  std::span<Element> Elements(const TensorKey& key) const;
  void AddToDigest(std::span<const std::byte> bytes);

  const Job* job_;
  Descriptor memory_;
  Recording recording_;
  std::shared_ptr<XXH3_state_s> digest_;
  // The seed and the step.
  std::optional<std::pair<uint64_t, int>> made_, anticipated_;
  std::future<absl::StatusOr<Batch>> next_batch_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_INPUTS_H_
