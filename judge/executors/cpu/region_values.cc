#include "judge/executors/cpu/region_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "core/program/region.h"
#include "judge/executors/cpu/executor.h"
#include "judge/rules/region_arithmetic.h"
#include "judge/rules/sums.h"

namespace zooparity::audit {
namespace {

using Kind = RegionWord::Kind;
using region::Arithmetic;

// Up to this many terms, a sum's worst case is sharper than its typical size with room for a tail.
constexpr int64_t kMostTermsForWorstCase = 16;

struct Walk {
  int64_t offset = 0;
  Shape strides;
};

// Calls visit(index, positions) for each element of `shape`, with one position for each walk.
template <size_t kWalks, typename Visit>
void ForEachPosition(const Shape& shape, const std::array<Walk, kWalks>& walks,
                     const Visit& visit) {
  // Axes of length 1 would only shorten the inner loop.
  int inner = std::max(static_cast<int>(shape.size()) - 1, 0);
  while (inner > 0 && shape[inner] == 1) --inner;
  const int64_t length = shape.empty() ? 1 : shape[inner], count = ElementCount(shape);
  std::array<int64_t, kWalks> first{}, step{};
  for (size_t w = 0; w < kWalks; ++w) {
    first[w] = walks[w].offset;
    step[w] = shape.empty() ? 0 : walks[w].strides[inner];
  }
  Shape at(inner);
  for (int64_t row = 0; row < count; row += length) {
    std::array<int64_t, kWalks> positions = first;
    for (int64_t i = 0; i < length; ++i) {
      visit(row + i, positions);
      for (size_t w = 0; w < kWalks; ++w) positions[w] += step[w];
    }
    for (int axis = inner - 1; axis >= 0; --axis) {
      const bool wraps = ++at[axis] == shape[axis];
      for (size_t w = 0; w < kWalks; ++w)
        first[w] += walks[w].strides[axis] * (wraps ? 1 - shape[axis] : 1);
      if (!wraps) break;
      at[axis] = 0;
    }
  }
}

// Repeats an array of the shape `part` along its axes of length 1.
Walk Repeating(const Shape& part, const Shape& whole) {
  Walk walk{0, Shape(whole.size())};
  if (part.size() != whole.size()) return walk;
  int64_t stride = 1;
  for (size_t axis = part.size(); axis-- > 0; stride *= part[axis])
    walk.strides[axis] = part[axis] == 1 ? 0 : stride;
  return walk;
}

// The position that an index gives, held within the array.
size_t PositionIn(const BoundedArray& array, BoundedValue index) {
  return index.exact > 0
             ? static_cast<size_t>(std::min(index.exact, static_cast<double>(array.size() - 1)))
             : 0;
}

// Works out one node from the arrays of the earlier ones.
class NodeEvaluator {
 public:
  NodeEvaluator(const Evidence& evidence, const std::vector<BoundedArray>& arrays, bool tips)
      : evidence_(evidence),
        arrays_(arrays),
        node_(evidence.attributes().region().nodes(static_cast<int>(arrays.size()))),
        shape_(ShapeOf(node_)),
        arithmetic_(node_.type(), tips) {}

  BoundedArray Run() const {
    const RegionWord word = FindRegionWord(node_.word()).value();
    switch (word.kind) {
      case Kind::kInput:
        return Input();
      case Kind::kNumber:
        return BoundedArray(ElementCount(shape_), {node_.number(), 0});
      case Kind::kOfFormula:
        return OfFormula(word);
      case Kind::kTanh:
        return Increasing([](double x) { return std::tanh(x); }, true);
      case Kind::kSigmoid:
        return Increasing([](double x) { return 1 / (1 + std::exp(-x)); }, false);
      case Kind::kLog1p:
        return Increasing(
            [](double x) { return std::log1p(std::max(x, -1.0)) + (x < -1 ? NAN : 0); }, false);
      case Kind::kExpm1:
        return Increasing([](double x) { return std::expm1(x); }, true);
      case Kind::kFloor:
        return Map<1>([&](BoundedValue a) { return arithmetic_.Floor(a); });
      case Kind::kIsNan:
        return Map<1>([](BoundedValue a) {
          return BoundedValue{std::isnan(a.exact) ? 1.0 : 0, 0};
        });
      case Kind::kRound:
        return Map<1>([&](BoundedValue a) { return arithmetic_.Round(a); });
      case Kind::kEither:
        return Map<2>(Arithmetic::Either);
      case Kind::kView:
        return View();
      case Kind::kPlace:
        return Place();
      case Kind::kTake:
        return Take();
      case Kind::kPut:
        return Put();
      case Kind::kAddAt:
        return AddAt();
      case Kind::kSum:
        return Sum();
      case Kind::kLargest:
        return Largest();
    }
    return {};
  }

 private:
  const BoundedArray& Operand(size_t place) const {
    return arrays_[node_.operands(static_cast<int>(place))];
  }
  Shape ShapeOfOperand(size_t place) const {
    return ShapeOf(evidence_.attributes().region().nodes(node_.operands(static_cast<int>(place))));
  }
  Walk OwnWalk() const {
    return {node_.offset(), {node_.strides().begin(), node_.strides().end()}};
  }

  template <size_t kArity, typename Function>
  BoundedArray Map(const Function& function) const {
    return [&]<size_t... kPlace>(std::index_sequence<kPlace...>) {
      const std::array operands{Operand(kPlace).data()...};
      BoundedArray results(ElementCount(shape_));
      ForEachPosition(shape_, std::array{Repeating(ShapeOfOperand(kPlace), shape_)...},
                      [&](int64_t i, const auto& at) {
                        results[i] = arithmetic_.Settled(function(operands[kPlace][at[kPlace]]...));
                      });
      return results;
    }
    (std::make_index_sequence<kArity>());
  }

  template <typename Function>
  BoundedArray Increasing(const Function& function, bool absolute) const {
    return Map<1>([&](BoundedValue a) { return arithmetic_.Increasing(function, a, absolute); });
  }

  template <Word::Kind kKind, Word::Kind... kOthers>
  BoundedArray OneOf(Word::Kind kind) const {
    if constexpr (sizeof...(kOthers) > 0) {
      if (kind != kKind) return OneOf<kOthers...>(kind);
    }
    return Map<2>([&](BoundedValue a, BoundedValue b) { return arithmetic_.Binary<kKind>(a, b); });
  }

  BoundedArray OfFormula(const RegionWord& word) const {
    using enum Word::Kind;
    if (word.arity == 1)
      return Map<1>([&](BoundedValue a) { return arithmetic_.Unary(word.of_formula, a); });
    if (word.arity == 3) return Map<3>(Arithmetic::Where);
    return OneOf<kAdd, kSubtract, kMultiply, kDivide, kPow, kMax, kMin, kLess, kLessOrEqual,
                 kEqual>(word.of_formula);
  }

  BoundedArray Input() const {
    const Values& values = evidence_.inputs[static_cast<size_t>(node_.number())].values();
    BoundedArray results(values.size());
    for (size_t i = 0; i < results.size(); ++i) results[i].exact = values[i];
    return results;
  }

  BoundedArray View() const {
    const BoundedArray& x = Operand(0);
    BoundedArray results(ElementCount(shape_));
    ForEachPosition(shape_, std::array{OwnWalk()},
                    [&](int64_t i, const auto& at) { results[i] = x[at[0]]; });
    return results;
  }

  BoundedArray Base() const {
    return Map<1>([](BoundedValue a) { return a; });
  }

  BoundedArray Place() const {
    const BoundedArray& values = Operand(1);
    BoundedArray results = Base();
    ForEachPosition(ShapeOfOperand(1), std::array{OwnWalk()},
                    [&](int64_t i, const auto& at) { results[at[0]] = values[i]; });
    return results;
  }

  BoundedArray Take() const {
    const BoundedArray &x = Operand(0), &indices = Operand(1);
    BoundedArray results(indices.size());
    for (size_t i = 0; i < results.size(); ++i) results[i] = x[PositionIn(x, indices[i])];
    return results;
  }

  // Of several values for one position, any may stay.
  BoundedArray Put() const {
    const BoundedArray &indices = Operand(1), &values = Operand(2);
    BoundedArray results = Base();
    std::vector<bool> is_written(results.size());
    for (size_t i = 0; i < indices.size(); ++i) {
      const size_t at = PositionIn(results, indices[i]);
      results[at] = is_written[at] ? Arithmetic::Either(values[i], results[at]) : values[i];
      is_written[at] = true;
    }
    return results;
  }

  // The terms come in any order, and each partial sum is stored in the node's type.
  BoundedArray AddAt() const {
    const BoundedArray &indices = Operand(1), &values = Operand(2);
    BoundedArray results = Base();
    std::vector<Pair> magnitudes_and_counts(results.size());
    for (size_t i = 0; i < results.size(); ++i)
      magnitudes_and_counts[i] = {std::abs(results[i].exact) + results[i].bound, 0};
    for (size_t i = 0; i < indices.size(); ++i) {
      const size_t at = PositionIn(results, indices[i]);
      const double magnitude = std::abs(values[i].exact) + values[i].bound;
      results[at] += values[i];
      magnitudes_and_counts[at].first += magnitude;
      magnitudes_and_counts[at].second += magnitude > 0 ? 1 : 0;
    }
    const NumberFormat& format = FormatOf(node_.type());
    const double tiny = format.is_float() ? std::ldexp(1, format.least_exponent) : 0;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto [magnitude, count] = magnitudes_and_counts[i];
      if (count > 0) results[i].bound += (count + 1) * (format.unit() * magnitude + tiny);
      results[i] = arithmetic_.Settled(results[i]);
    }
    return results;
  }

  std::span<const BoundedValue> TermsOf(int64_t sum) const {
    const size_t terms = Operand(0).size() / ElementCount(shape_);
    return std::span(Operand(0)).subspan(sum * terms, terms);
  }

  // What adding up costs each sum, by the rule for long sums.
  Values RoundingOfLongSums(const Rounding& rounding) const {
    const int64_t count = ElementCount(shape_), terms = std::ssize(TermsOf(0));
    Values finite(count * terms);
    for (size_t i = 0; i < finite.size(); ++i)
      finite[i] = std::isfinite(Operand(0)[i].exact) ? Operand(0)[i].exact : 0;
    CpuExecutor executor(evidence_);
    const BoundedValue* const sums = SumsOfElements(
        executor, Recorded(Nchw({1, count, terms}), std::move(finite)), Nchw({1, count}), rounding);
    Values bounds(count);
    for (int64_t j = 0; j < count; ++j) bounds[j] = kChannelSum.element * sums[j].bound;
    return bounds;
  }

  BoundedArray Sum() const {
    const bool is_float = FormatOf(node_.type()).is_float();
    const Rounding rounding =
        Rounding::Of(node_.type() == DATA_TYPE_F64 ? v1::PRECISION_FP64 : v1::PRECISION_FP32);
    const int64_t terms = std::ssize(TermsOf(0));
    const bool is_long = is_float && terms > kMostTermsForWorstCase;
    const Values of_long_sums = is_long ? RoundingOfLongSums(rounding) : Values();
    BoundedArray results(ElementCount(shape_));
    for (int64_t j = 0; j < std::ssize(results); ++j) {
      double magnitude = 0;
      for (const BoundedValue& term : TermsOf(j)) {
        results[j] += term;
        magnitude += std::abs(term.exact);
      }
      const double worst_case = static_cast<double>(terms) *
                                (kWorstCase.element * rounding.unit * magnitude + rounding.tiny);
      if (is_float) results[j].bound += is_long ? of_long_sums[j] : worst_case;
      results[j] = arithmetic_.Settled(results[j]);
    }
    return results;
  }

  BoundedArray Largest() const {
    BoundedArray results(ElementCount(shape_), {-INFINITY, 0});
    for (int64_t j = 0; j < std::ssize(results); ++j) {
      for (const BoundedValue& term : TermsOf(j))
        results[j] = Arithmetic::Largest(results[j], term);
    }
    return results;
  }

  const Evidence& evidence_;
  const std::vector<BoundedArray>& arrays_;
  const Region::Node& node_;
  Shape shape_;
  Arithmetic arithmetic_;
};

}  // namespace

std::vector<BoundedArray> RegionValues(const Evidence& evidence, bool tips) {
  const Region& region = evidence.attributes().region();
  const std::vector<int> last_readers = LastReaders(region);
  std::vector<BoundedArray> arrays;
  for (int index = 0; index < region.nodes_size(); ++index) {
    arrays.push_back(NodeEvaluator(evidence, arrays, tips).Run());
    for (const int operand : region.nodes(index).operands()) {
      if (last_readers[operand] == index) arrays[operand] = BoundedArray();
    }
  }
  std::vector<BoundedArray> results;
  for (const int node : region.results()) {
    const bool is_shared = std::ranges::count(region.results(), node) > 1;
    results.push_back(is_shared ? arrays[node] : std::move(arrays[node]));
  }
  return results;
}

}  // namespace zooparity::audit
