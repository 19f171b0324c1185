#ifndef ZOOPARITY_JUDGE_RULES_SOFTMAX_H_
#define ZOOPARITY_JUDGE_RULES_SOFTMAX_H_

#include <cmath>

#include "judge/rules/primitives.h"

namespace zooparity::audit::softmax {

// The absolute error of log. oneDNN's goes through a table, and alone it is up to 73 units off.
inline constexpr double kLogUnits = 80;

// A kernel may round x and the maximum apart, which costs units in proportion to their size. A
// softmax gets no more than this for it, or nothing would be checked in a row that a large negative
// number masks whole.
inline constexpr double kMostUnitsForSize = 4096;

// oneDNN's exp returns zero from a few times the smallest normal number down.
ZOOPARITY_HOST_DEVICE inline double ExpUnderflow(const Rounding& rounding) {
  return 4 * rounding.tiny;
}

// The channels of one pixel.
struct Row {
  // The sum's relative error is its logarithm's absolute one, and a term can be lost whole.
  ZOOPARITY_HOST_DEVICE BoundedValue LogSoftmax(double x, double count, double unit) const {
    const double shared = count + kExpUnits * (1 + log_sum) + kLogUnits + 2 * std::abs(largest);
    return {x - largest - log_sum, unit * (shared + 2 * std::abs(x))};
  }

  double largest, log_sum;
};

// By sample, and then by pixel.
template <typename E>
const Row* RowsOf(E& e, const typename E::Operand& input) {
  const auto x = e.Elements(input);
  const int64_t channels = input.shape().c, pixels = input.shape().pixels(),
                count = input.shape().n * pixels;
  auto* const rows = Allocate<Row>(e, count);
  e.ReduceRows(
      Maximum{}, count, channels,
      [=] ZOOPARITY_KERNEL(int64_t row, int64_t c) {
        return Maximum{x.At(row / pixels, c, row % pixels)};
      },
      [=] ZOOPARITY_KERNEL(int64_t row, Maximum largest) { rows[row].largest = largest.value; });
  e.ReduceRows(
      Sum{}, count, channels,
      [=] ZOOPARITY_KERNEL(int64_t row, int64_t c) {
        return Sum{std::exp(x.At(row / pixels, c, row % pixels) - rows[row].largest)};
      },
      [=] ZOOPARITY_KERNEL(int64_t row, Sum sum) { rows[row].log_sum = std::log(sum.value); });
  return rows;
}

// Expects the first output, from the first input.
template <typename E>
void LogSoftmax(E& e, const EvidenceFor<E>& evidence) {
  const Nchw& shape = evidence.inputs[0].shape();
  const auto xs = e.Elements(evidence.inputs[0]), ys = e.Elements(evidence.outputs[0]);
  const Row* const rows = RowsOf(e, evidence.inputs[0]);
  const int64_t pixels = shape.pixels();
  const double count = static_cast<double>(shape.c), unit = evidence.rounding.unit;
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const double x = xs.At(at.sample, at.channel, at.pixel);
    const Row& row = rows[at.sample * pixels + at.pixel];
    const bool is_masked = row.largest > -INFINITY && -row.largest * unit > 2 * (row.log_sum + 1);
    if (!is_masked) return row.LogSoftmax(x, count, unit);
    // A large negative number masks the row whole, and the bound above would check nothing. A
    // kernel either takes the maximum off first, or adds the logarithm to it and so loses that
    // whole.
    const double centered = x - row.largest, y = ys.At(at.sample, at.channel, at.pixel);
    return y == centered ? BoundedValue{y, 0}
                         : Row{0, row.log_sum}.LogSoftmax(centered, count, unit);
  });
}

// The absolute error of a logarithm is the relative one of its value.
template <typename E>
void Softmax(E& e, const EvidenceFor<E>& evidence) {
  const Nchw& shape = evidence.inputs[0].shape();
  const auto xs = e.Elements(evidence.inputs[0]), ys = e.Elements(evidence.outputs[0]);
  const Row* const rows = RowsOf(e, evidence.inputs[0]);
  const int64_t pixels = shape.pixels();
  const auto count = static_cast<double>(shape.c);
  const Rounding rounding = evidence.rounding;
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const double x = xs.At(at.sample, at.channel, at.pixel);
    const Row& row = rows[at.sample * pixels + at.pixel];
    BoundedValue logarithm = row.LogSoftmax(x, count, rounding.unit);
    const double centered =
        Row{0, row.log_sum}.LogSoftmax(x - row.largest, count, rounding.unit).bound;
    logarithm.bound = Smaller(logarithm.bound, centered + kMostUnitsForSize * rounding.unit);
    const double exact = std::exp(logarithm.exact);
    // What is masked gets nothing; so may a row that is masked whole.
    if (x == -INFINITY && (exact == 0 || ys.At(at.sample, at.channel, at.pixel) == 0))
      return BoundedValue{0, 0};
    return BoundedValue{exact, exact * logarithm.bound + ExpUnderflow(rounding)};
  });
}

template <typename E>
void Backward(E& e, const EvidenceFor<E>& evidence) {
  const Nchw& shape = evidence.inputs[0].shape();
  const auto ys = e.Elements(evidence.inputs[0]), dys = e.Elements(evidence.inputs[1]);
  const bool is_logarithm = evidence.operation.opcode() == LOG_SOFTMAX_BACKWARD;
  const int64_t channels = shape.c, pixels = shape.pixels();
  const Rounding rounding = evidence.rounding;
  // The sum of each row's terms, and of their magnitudes.
  auto* const rows = Allocate<Pair>(e, shape.n * pixels);
  e.ReduceRows(
      Pair{}, shape.n * pixels, channels,
      [=] ZOOPARITY_KERNEL(int64_t row, int64_t c) {
        const int64_t sample = row / pixels, pixel = row % pixels;
        const double term = dys.At(sample, c, pixel) * (is_logarithm ? 1 : ys.At(sample, c, pixel));
        return Pair{term, std::abs(term)};
      },
      [=] ZOOPARITY_KERNEL(int64_t row, Pair sums) { rows[row] = sums; });
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const auto [sum, magnitude] = rows[at.sample * pixels + at.pixel];
    const double y = ys.At(at.sample, at.channel, at.pixel),
                 dy = dys.At(at.sample, at.channel, at.pixel),
                 probability = is_logarithm ? std::exp(y) : y, own = is_logarithm ? dy : y * dy,
                 count = static_cast<double>(channels),
                 units = count + 2 + (is_logarithm ? kExpUnits + std::abs(y) : 0);
    return BoundedValue{
        own - probability * sum,
        rounding.unit * (2 * std::abs(own) + units * std::abs(probability) * magnitude) +
            ExpUnderflow(rounding) * (count + magnitude + std::abs(dy))};
  });
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[SOFTMAX] = Rule<E>{Softmax<E>}.TakingInfinities();
  rules[LOG_SOFTMAX] = Rule<E>{LogSoftmax<E>}.TakingInfinities();
  rules[SOFTMAX_BACKWARD] = rules[LOG_SOFTMAX_BACKWARD] = {Backward<E>};
}

}  // namespace zooparity::audit::softmax

#endif  // ZOOPARITY_JUDGE_RULES_SOFTMAX_H_
