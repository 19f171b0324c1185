// Faults of a kernel that keeps to its own memory and returns, but computes the wrong thing.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "backends/faults/fault_kind.h"
#include "core/base/status_macros.h"
#include "core/program/formats.h"

namespace zooparity {
namespace {

// What the worker's poison reads as.
constexpr double kUnwritten = NAN;

template <Opcode... kOpcodes>
bool FirstOutputOf(const Place& place) {
  return place.output == 0 && ((place.operation().opcode() == kOpcodes) || ...);
}

double Rms(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   static_cast<double>(values.size()));
}

// fp16 and TF32 both keep 10 bits after the leading one.
double RoundTo10Bits(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 2048), exponent - 11);
}

size_t DrawIndex(const Strike& strike, const Values& values) {
  return std::mt19937_64(strike.fault.seed())() % values.size();
}

absl::Status ScaleOutput(const Strike& strike) {
  return strike.RunThenSpoil([&](Values& y) {
    for (double& value : y) value *= strike.fault.factor();
  });
}

absl::Status StrayElement(const Strike& strike) {
  return strike.RunThenSpoil(
      [&](Values& y) { y[DrawIndex(strike, y)] += strike.fault.factor() * Rms(y); });
}

bool HasBorder(const Place& place) {
  return Nchw(place.shape()).volume()[2] > 1 && place.tensor().phase() <= v1::PHASE_BACKWARD_DATA;
}

absl::Status WrongBorder(const Strike& strike) {
  return strike.RunThenSpoil([&](Values& y) {
    const double error = strike.fault.factor() * Rms(y);
    const int64_t width = strike.victim().shape.back();
    for (int64_t i = width - 1; i < std::ssize(y); i += width) y[i] += error;
  });
}

absl::Status LeaveTail(const Strike& strike) {
  return strike.RunThenSpoil([&](Values& y) {
    std::fill(y.end() - std::ssize(y) / strike.victim().shape[0], y.end(), kUnwritten);
  });
}

bool IsBiasGradient(const Place& place) {
  return place.tensor().name() == "bias_gradient" || place.tensor().name() == "beta_gradient";
}

absl::Status SkipOutput(const Strike& strike) {
  return strike.RunThenSpoil([](Values& y) { std::ranges::fill(y, kUnwritten); });
}

bool IsWeightGradient(const Place& place) {
  return place.tensor().name() == "weight_gradient" &&
         std::min(place.shape()[0], place.shape()[1]) > 1;
}

absl::Status Transpose(const Strike& strike) {
  return strike.RunThenSpoil([&](Values& y) {
    const Nchw shape(strike.victim().shape);
    const Values right = y;
    auto next = y.begin();
    for (int64_t in = 0; in < shape.c; ++in) {
      for (int64_t out = 0; out < shape.n; ++out)
        next = std::copy_n(&right[shape.Index(out, in)], shape.pixels(), next);
    }
  });
}

// Factors of 16 bits lose nothing in TF32.
bool IsWideProduct(const Place& place) {
  return !IsNarrow(place.tensor().type()) &&
         FirstOutputOf<CONVOLUTION, FUSED_CONVOLUTION, CONVOLUTION_BACKWARD_DATA,
                       CONVOLUTION_BACKWARD_WEIGHTS, DENSE, DENSE_BACKWARD_DATA,
                       DENSE_BACKWARD_WEIGHTS, MATRIX_PRODUCT, TRANSPOSED_CONVOLUTION>(place);
}

absl::Status UseTf32(const Strike& strike) {
  Strike::Substitutes factors;
  for (const int index : {0, 1}) {
    ASSIGN_OR_RETURN(factors[index], strike.Input(index));
    for (double& value : factors[index]) value = RoundTo10Bits(value);
  }
  return strike.RunOn(factors);
}

absl::Status AccumulateIn16Bits(const Strike& strike) {
  ASSIGN_OR_RETURN(const Values x, strike.Input(0));
  ASSIGN_OR_RETURN(const Values weight, strike.Input(1));
  const Nchw in(strike.problem.inputs[0].shape), out(strike.victim().shape);
  ASSIGN_OR_RETURN(const Values bias,
                   strike.problem.inputs.size() > 2 ? strike.Input(2) : Values(out.c));
  const Slides window = Slides::Of(strike.problem.operation);
  const int64_t groups = GroupsOf(strike.problem.operation);
  const auto narrowed = [type = strike.victim().type](double sum) {
    return IsNarrow(type) ? RoundedTo(type, sum) : RoundTo10Bits(sum);
  };
  return strike.RunThenSpoil([&](Values& y) {
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t n = i / out.pixels() / out.c, channel = i / out.pixels() % out.c,
                    sources = in.c / groups, first = channel / (out.c / groups) * sources;
      y[i] = narrowed(bias[channel]);
      for (int64_t source = 0; source < sources; ++source) {
        window.ForEachUnder(i % out.pixels(), in, out, [&](int64_t pixel, int64_t tap) {
          y[i] = narrowed(y[i] + x[in.Index(n, first + source) + pixel] *
                                     weight[(channel * sources + source) * window.taps() + tap]);
        });
      }
    }
  });
}

// The mean and the variance of each channel, as E[x^2] - E[x]^2 in `Float`.
template <typename Float>
std::pair<Values, Values> OnePassStatistics(const Values& x, const Nchw& shape) {
  const auto count = static_cast<Float>(shape.n * shape.pixels());
  Values means(shape.c), variances(shape.c);
  for (int64_t c = 0; c < shape.c; ++c) {
    Float sum = 0, squares = 0;
    shape.ForEachInChannel(c, [&](int64_t i) {
      sum += static_cast<Float>(x[i]);
      squares += static_cast<Float>(x[i] * x[i]);
    });
    means[c] = sum / count;
    variances[c] = std::max<Float>(0, squares / count - (sum / count) * (sum / count));
  }
  return {means, variances};
}

bool IsVariance(const Place& place) { return place.tensor().name() == "variance"; }

absl::Status OnePassVariance(const Strike& strike) {
  ASSIGN_OR_RETURN(const Values x, strike.Input(0));
  return strike.RunThenSpoil([&](Values& variance) {
    // The groups of any other norm are like the channels of one sample.
    const bool is_batch_norm = strike.victim().shape.size() == 1;
    const Shape groups = {1, std::ssize(variance), std::ssize(x) / std::ssize(variance)};
    variance =
        OnePassStatistics<float>(x, Nchw(is_batch_norm ? strike.problem.inputs[0].shape : groups))
            .second;
  });
}

absl::Status UseBatchStatistics(const Strike& strike) {
  ASSIGN_OR_RETURN(const Values x, strike.Input(0));
  const auto [means, variances] =
      OnePassStatistics<double>(x, Nchw(strike.problem.inputs[0].shape));
  return strike.RunOn({{3, means}, {4, variances}});
}

bool IsRunningVariance(const Place& place) { return place.tensor().name() == "running_variance"; }

// The second coefficient is the momentum times n / (n - 1), and the first is 1 less the momentum.
absl::Status KeepVarianceBiased(const Strike& strike) {
  const auto& coefficients = strike.problem.operation.attributes().coefficients();
  ASSIGN_OR_RETURN(Values variance, strike.Input(1));
  for (double& value : variance) value *= (1 - coefficients[0]) / coefficients[1];
  return strike.RunOn({{1, variance}});
}

bool IsPaddedAverage(const Place& place) {
  const auto [rows, columns, depth] = Slides::Of(place.operation());
  return place.operation().opcode() == AVERAGE_POOL &&
         !place.operation().attributes().exclude_padding() &&
         rows.padding + columns.padding + depth.padding > 0;
}

absl::Status DivideWithoutPadding(const Strike& strike) {
  const Nchw in(strike.problem.inputs[0].shape), out(strike.victim().shape);
  const Slides window = Slides::Of(strike.problem.operation);
  return strike.RunThenSpoil([&](Values& y) {
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      int64_t taps = 0;
      window.ForEachUnder(i % out.pixels(), in, out,
                          [&](int64_t /*pixel*/, int64_t /*tap*/) { ++taps; });
      y[i] *= static_cast<double>(window.taps()) / static_cast<double>(taps);
    }
  });
}

absl::Status ShiftGradient(const Strike& strike) {
  const int64_t width = strike.victim().shape.back();
  const int64_t shift =
      std::clamp<int64_t>(Slides::Of(strike.problem.operation).columns.padding, 1, width);
  return strike.RunThenSpoil([&](Values& dx) {
    for (auto row = dx.begin(); row != dx.end(); row += width) {
      std::fill(row, std::shift_right(row, row + width, shift), 0);
    }
  });
}

bool FeedsReluOrMaximum(const Place& place) {
  // In an excerpt the consumers are missing.
  return !place.program->has_loss() ||
         std::ranges::any_of(place.program->operations(), [&](const Operation& consumer) {
           return (consumer.opcode() == RELU || consumer.opcode() == MAX_POOL) &&
                  consumer.inputs(0) == place.id();
         });
}

absl::Status MakeNan(const Strike& strike) {
  return strike.RunThenSpoil([&](Values& y) { y[DrawIndex(strike, y)] = NAN; });
}

absl::Status ReadNanAsZero(const Strike& strike, int input) {
  ASSIGN_OR_RETURN(Values values, strike.Input(input));
  std::ranges::replace_if(
      values, [](double value) { return std::isnan(value); }, 0);
  return strike.RunOn({{input, values}});
}

absl::Status KeepStaleOutput(const Strike& strike) {
  return strike.RunThenSpoil([&](Values& y) {
    strike.previous_output.resize(y.size());
    y.swap(strike.previous_output);
  });
}

// The second input starts at the next block of 16 channels, and what then does not fit is lost.
absl::Status MisplaceChannels(const Strike& strike) {
  constexpr int64_t kBlock = 16;
  const Nchw shape(strike.victim().shape);
  const int64_t first = strike.problem.inputs[0].shape[1];
  return strike.RunThenSpoil([&](Values& y) {
    for (int64_t n = 0; n < shape.n; ++n) {
      const auto begin = y.begin() + shape.Index(n, first), end = y.begin() + shape.Index(n + 1, 0);
      std::fill(begin, std::shift_right(begin, end, (kBlock - first % kBlock) * shape.pixels()), 0);
    }
  });
}

bool IsGradientSum(const Place& place) { return place.operation().family() == "gradient_sum"; }

absl::Status AddTermTwice(const Strike& strike) {
  ASSIGN_OR_RETURN(Values term, strike.Input(1));
  for (double& value : term) value *= 2;
  return strike.RunOn({{1, term}});
}

// An optimiser multiplies by single numbers, which have no other order.
bool TakesADraw(const Place& place) {
  return FirstOutputOf<MULTIPLY, CONVOLUTION, FUSED_CONVOLUTION, DENSE>(place) &&
         place.tensor().phase() != v1::PHASE_UPDATE;
}

// The same values in another order are what another stream of one distribution looks like.
absl::Status UseOtherStream(const Strike& strike) {
  ASSIGN_OR_RETURN(Values drawn, strike.Input(1));
  std::ranges::shuffle(drawn, std::mt19937_64(strike.fault.seed()));
  return strike.RunOn({{1, drawn}});
}

}  // namespace

std::vector<FaultKind> ArithmeticFaults() {
  using Needs = FaultKind::Needs;
  return {
      {"scaled-output", Anywhere, ScaleOutput, 1.001},
      {"stray-element", Anywhere, StrayElement, 0.01},
      {"wrong-border", HasBorder, WrongBorder, 0.1},
      {"unwritten-tail", Anywhere, LeaveTail},
      {"skipped-gradient", IsBiasGradient, SkipOutput},
      {"transposed-gradient", IsWeightGradient, Transpose},
      {"silent-tf32", IsWideProduct, UseTf32},
      {"narrow-accumulator", FirstOutputOf<CONVOLUTION, DENSE>, AccumulateIn16Bits},
      {"one-pass-variance", IsVariance, OnePassVariance},
      {"variance-convention", IsRunningVariance, KeepVarianceBiased},
      {"wrong-mode", FirstOutputOf<BATCH_NORM_INFERENCE, BATCH_NORM_RELU_INFERENCE>,
       UseBatchStatistics},
      {"pooling-divisor", IsPaddedAverage, DivideWithoutPadding},
      {"shifted-gradient", FirstOutputOf<MAX_POOL_BACKWARD, AVERAGE_POOL_BACKWARD>, ShiftGradient},
      {.name = "swallowed-nan",
       .fits = FeedsReluOrMaximum,
       .strike = MakeNan,
       .in_consumer = ReadNanAsZero},
      {.name = "stale-buffer",
       .fits = Anywhere,
       .strike = KeepStaleOutput,
       .needs = Needs::kPreviousOutput},
      {"concat-offset", FirstOutputOf<CONCAT>, MisplaceChannels},
      {"double-accumulation", IsGradientSum, AddTermTwice},
      {"other-random-stream", TakesADraw, UseOtherStream},
  };
}

}  // namespace zooparity
