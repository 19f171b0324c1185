#include "judge/executors/gpu/checks.h"

namespace zooparity::gpu_audit {

Check CheckChannels(Chain chain, const Evidence& evidence, int output,
                    const BoundedValue* expected) {
  const Table recorded = evidence.outputs[output];
  Check check = CheckOf(
      chain, {1, 1, recorded.size()}, audit::kChannelSum,
      [=] ZOOPARITY_KERNEL(int /*row*/, int channel) { return recorded[channel]; },
      [=] ZOOPARITY_KERNEL(int /*row*/, int channel) { return expected[channel]; });
  check.output = output;
  return check;
}

}  // namespace zooparity::gpu_audit
