#include "judge/bounds/elements.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/sums.h"

namespace zooparity::gpu_audit {
namespace {

const double* InverseDeviations(Chain& chain, Table variance, double epsilon) {
  return chain.Map<double>(variance.size(), [=] ZOOPARITY_KERNEL(int c) {
    return 1 / std::sqrt(variance[c] + epsilon);
  });
}

Check Normalized(Chain chain, const Evidence& evidence, Table mean, Table variance) {
  const Table x = evidence.inputs[0], gamma = evidence.inputs[1], beta = evidence.inputs[2];
  const Rounding rounding = evidence.rounding;
  const double* const inverses = InverseDeviations(chain, variance, evidence.epsilon);
  return CheckOutput(chain, evidence, 0, audit::kNormalization,
                     [=] ZOOPARITY_KERNEL(int row, int c) {
                       return audit::NormalizedValue(x(row, c), mean[c], gamma[c] * inverses[c],
                                                     beta[c], rounding);
                     });
}

Check DataGradient(Chain chain, const Evidence& evidence, const double* inverses) {
  const Table x = evidence.inputs[0], dy = evidence.inputs[1], gamma = evidence.inputs[2],
              mean = evidence.inputs[3], dgamma = evidence.outputs[1], dbeta = evidence.outputs[2];
  const Rounding rounding = evidence.rounding;
  const auto* const channels =
      chain.Map<audit::NormalizedChannel>(x.c, [=] ZOOPARITY_KERNEL(int c) {
        return audit::NormalizedChannel{mean[c], inverses[c], gamma[c] * inverses[c],
                                        dgamma[c] * inverses[c] / x.rows(), dbeta[c] / x.rows()};
      });
  return CheckOutput(chain, evidence, 0, audit::kNormalization,
                     [=] ZOOPARITY_KERNEL(int row, int c) {
                       return channels[c].Gradient(x(row, c), dy(row, c), rounding);
                     });
}

}  // namespace

Checks BatchNormTraining(Chain chain, const Evidence& evidence) {
  const Table x = evidence.inputs[0], own_mean = evidence.outputs[1];
  const Rounding rounding = evidence.rounding;
  const double count = x.rows();
  const Check y = Normalized(chain, evidence, own_mean, evidence.outputs[2]);
  const BoundedValue* const sums = SumChannels(chain, x, rounding);
  const auto* const means = chain.Map<BoundedValue>(x.c, [=] ZOOPARITY_KERNEL(int c) {
    return BoundedValue{sums[c].exact / count, sums[c].bound / count};
  });
  const BoundedValue* const squares =
      SumChannels(chain, x, rounding, [=] ZOOPARITY_KERNEL(int row, int c) {
        const double deviation = x(row, c) - means[c].exact;
        return deviation * deviation;
      });
  const auto* const variances = chain.Map<BoundedValue>(x.c, [=] ZOOPARITY_KERNEL(int c) {
    return audit::VarianceOf(squares[c], count, means[c].exact, own_mean[c], rounding);
  });
  return {CheckChannels(chain, evidence, 1, means), CheckChannels(chain, evidence, 2, variances),
          y};
}

Checks BatchNormInference(Chain chain, const Evidence& evidence) {
  return {Normalized(chain, evidence, evidence.inputs[3], evidence.inputs[4])};
}

Checks BatchNormBackward(Chain chain, const Evidence& evidence) {
  const Table x = evidence.inputs[0], dy = evidence.inputs[1], mean = evidence.inputs[3];
  const Rounding rounding = evidence.rounding;
  const double* const inverses = InverseDeviations(chain, evidence.inputs[4], evidence.epsilon);
  const Check dx = DataGradient(chain, evidence, inverses);
  const BoundedValue* const dbeta = SumChannels(chain, dy, rounding);
  const BoundedValue* const centered = SumChannels(
      chain, x, rounding,
      [=] ZOOPARITY_KERNEL(int row, int c) { return dy(row, c) * (x(row, c) - mean[c]); });
  const auto* const dgamma = chain.Map<BoundedValue>(x.c, [=] ZOOPARITY_KERNEL(int c) {
    return audit::GammaGradient(centered[c], inverses[c], x.rows(), rounding);
  });
  return {CheckChannels(chain, evidence, 1, dgamma), CheckChannels(chain, evidence, 2, dbeta), dx};
}

}  // namespace zooparity::gpu_audit
