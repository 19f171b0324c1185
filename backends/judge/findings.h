#ifndef ZOOPARITY_BACKENDS_JUDGE_FINDINGS_H_
#define ZOOPARITY_BACKENDS_JUDGE_FINDINGS_H_

#include <string>

#include "backends/audit/assess.h"
#include "backends/recording/recording.h"

// Puts what the judge saw into the words of a report. The caller adds the side and the step.

namespace zooparity {

// Sets the fields that name a tensor in a Finding, an Audit or a Divergence.
template <typename Message>
void NameTensor(const Tensor& tensor, Message& message) {
  message.set_layer(tensor.layer());
  message.set_phase(tensor.phase());
  message.set_tensor(tensor.name());
}

v1::Audit AuditOf(const Recording& recording, int operation, const audit::Assessment& assessment);

// For an assessment that is beyond its bound, or not finite.
v1::Finding FindingOf(const Recording& recording, int operation,
                      const audit::Assessment& assessment);

v1::Finding CorruptionOf(const Recording& recording, TensorId id, const std::string& detail);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_JUDGE_FINDINGS_H_
