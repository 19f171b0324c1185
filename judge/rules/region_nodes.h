#ifndef ZOOPARITY_JUDGE_RULES_REGION_NODES_H_
#define ZOOPARITY_JUDGE_RULES_REGION_NODES_H_

#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "core/program/region.h"
#include "judge/rules/region_arithmetic.h"

// Carries values and bounds through the nodes of a REGION, one whole array at a time. Each executor
// provides a machine `m` for that, with ForEach and ReduceRows as in primitives.h, and these:
// - Allocate(count): a BoundedArray.
// - Input(i): the operation's input, for kernels. It has [row-major index].
// - ForEachPosition(shape, walks, kernel): calls kernel(index, Positions) for each element.
// - WillWriteAlong(shape, walk): a machine that has no order declines a walk that repeats itself.
// - LongSums(terms, count, length, rounding): the Sums of each row's finite exact values. They are
//   valid until the next call.
// - Put(scatter) and AddAt(scatter, type): those two words, which a machine may decline.

namespace zooparity::audit::region {

// In row-major order. Its memory may be used again once the last copy of the pointer is gone.
using BoundedArray = std::shared_ptr<BoundedValue[]>;

struct Walk {
  int64_t offset = 0;
  Shape strides;
};

// One for each walk.
template <size_t kWalks>
using Positions = std::array<int64_t, kWalks>;

// Writes `count` values to the positions that the indices give.
struct Scatter {
  BoundedValue* results;
  int64_t size;
  const BoundedValue *indices, *values;
  int64_t count;
};

// The position that an index gives, held within an array of that size.
ZOOPARITY_HOST_DEVICE inline int64_t PositionIn(int64_t size, BoundedValue index) {
  return index.exact > 0 ? static_cast<int64_t>(Smaller(index.exact, static_cast<double>(size - 1)))
                         : 0;
}

// Repeats an array of the shape `part` along its axes of length 1.
inline Walk Repeating(const Shape& part, const Shape& whole) {
  Walk walk{0, Shape(whole.size())};
  if (part.size() != whole.size()) return walk;
  int64_t stride = 1;
  for (size_t axis = part.size(); axis-- > 0; stride *= part[axis])
    walk.strides[axis] = part[axis] == 1 ? 0 : stride;
  return walk;
}

template <size_t kArity, typename Function>
struct Mapping {
  ZOOPARITY_KERNEL void operator()(int64_t i, const Positions<kArity>& at) const {
    const BoundedValue a = operands[0][at[0]];
    if constexpr (kArity == 1) {
      results[i] = arithmetic.Settled(function(a));
    } else if constexpr (kArity == 2) {
      results[i] = arithmetic.Settled(function(a, operands[1][at[1]]));
    } else {
      results[i] = arithmetic.Settled(function(a, operands[1][at[1]], operands[2][at[2]]));
    }
  }

  BoundedValue* results;
  std::array<const BoundedValue*, kArity> operands;
  Arithmetic arithmetic;
  Function function;
};

struct SumOfTerms {
  ZOOPARITY_HOST_DEVICE void Join(const SumOfTerms& other) {
    sum = {sum.exact + other.sum.exact, sum.bound + other.sum.bound};
    magnitude += other.magnitude;
  }

  BoundedValue sum{0, 0};
  double magnitude = 0;
};

struct LargestTerm {
  ZOOPARITY_HOST_DEVICE void Join(const LargestTerm& other) {
    value = Arithmetic::Largest(value, other.value);
  }

  BoundedValue value{-INFINITY, 0};
};

// Fills the array of one node from those of the earlier ones. All of it is public, because nvcc
// allows no kernel in a private function.
template <typename M>
struct NodeEvaluator {
  // Up to this many terms, a sum's worst case is sharper than its typical size with room for a
  // tail.
  static constexpr int64_t kMostTermsForWorstCase = 16;

  void Run() {
    using Kind = RegionWord::Kind;
    const RegionWord word = FindRegionWord(node.word()).value();
    const Arithmetic own = arithmetic;
    switch (word.kind) {
      case Kind::kInput:
        return Input();
      case Kind::kNumber:
        return Number();
      case Kind::kOfFormula:
        return OfFormula(word);
      case Kind::kTanh:
        return Increasing([] ZOOPARITY_KERNEL(double x) { return std::tanh(x); }, true);
      case Kind::kSigmoid:
        return Increasing([] ZOOPARITY_KERNEL(double x) { return 1 / (1 + std::exp(-x)); }, false);
      case Kind::kLog1p:
        return Increasing([] ZOOPARITY_KERNEL(double x) { return x < -1 ? NAN : std::log1p(x); },
                          false);
      case Kind::kExpm1:
        return Increasing([] ZOOPARITY_KERNEL(double x) { return std::expm1(x); }, true);
      case Kind::kFloor:
        return Map<1>([=] ZOOPARITY_KERNEL(BoundedValue a) { return own.Floor(a); });
      case Kind::kIsNan:
        return Map<1>([] ZOOPARITY_KERNEL(BoundedValue a) {
          return BoundedValue{std::isnan(a.exact) ? 1.0 : 0, 0};
        });
      case Kind::kRound:
        return Map<1>([=] ZOOPARITY_KERNEL(BoundedValue a) { return own.Round(a); });
      case Kind::kEither:
        return Map<2>([] ZOOPARITY_KERNEL(BoundedValue a, BoundedValue b) {
          return Arithmetic::Either(a, b);
        });
      case Kind::kView:
        return View();
      case Kind::kPlace:
        return Place();
      case Kind::kTake:
        return Take();
      case Kind::kPut:
        return m.Put(ScatterOnBase());
      case Kind::kAddAt:
        return m.AddAt(ScatterOnBase(), node.type());
      case Kind::kSum:
        return Sum();
      case Kind::kLargest:
        return Largest();
    }
  }

  const BoundedValue* Operand(int place) const { return arrays[node.operands(place)].get(); }
  Shape ShapeOfOperand(int place) const { return ShapeOf(region.nodes(node.operands(place))); }
  int64_t SizeOfOperand(int place) const { return ElementCount(ShapeOfOperand(place)); }
  Walk OwnWalk() const { return {node.offset(), {node.strides().begin(), node.strides().end()}}; }

  template <size_t kArity, typename Function>
  void Map(Function function) {
    std::array<const BoundedValue*, kArity> operands;
    std::array<Walk, kArity> walks;
    for (int place = 0; place < int{kArity}; ++place) {
      operands[place] = Operand(place);
      walks[place] = Repeating(ShapeOfOperand(place), shape);
    }
    m.ForEachPosition(shape, walks,
                      Mapping<kArity, Function>{values, operands, arithmetic, function});
  }

  template <typename Function>
  void Increasing(Function function, bool absolute) {
    const Arithmetic own = arithmetic;
    Map<1>([=] ZOOPARITY_KERNEL(BoundedValue a) { return own.Increasing(function, a, absolute); });
  }

  // Each kind has a kernel of its own, so that a loop over it has no branch.
  template <Word::Kind kKind>
  void Binary() {
    const Arithmetic own = arithmetic;
    Map<2>(
        [=] ZOOPARITY_KERNEL(BoundedValue a, BoundedValue b) { return own.Binary<kKind>(a, b); });
  }

  template <Word::Kind... kKinds>
  void OneOf(Word::Kind kind) {
    ((kind == kKinds ? Binary<kKinds>() : void()), ...);
  }

  void OfFormula(const RegionWord& word) {
    using Kind = Word::Kind;
    const Arithmetic own = arithmetic;
    const Kind kind = word.of_formula;
    if (word.arity == 1)
      return Map<1>([=] ZOOPARITY_KERNEL(BoundedValue a) { return own.Unary(kind, a); });
    if (word.arity == 3) {
      return Map<3>([] ZOOPARITY_KERNEL(BoundedValue condition, BoundedValue yes, BoundedValue no) {
        return Arithmetic::Where(condition, yes, no);
      });
    }
    OneOf<Kind::kAdd, Kind::kSubtract, Kind::kMultiply, Kind::kDivide, Kind::kPow, Kind::kMax,
          Kind::kMin, Kind::kLess, Kind::kLessOrEqual, Kind::kEqual>(kind);
  }

  void Input() {
    BoundedValue* const results = values;
    const auto input = m.Input(static_cast<int>(node.number()));
    m.ForEach(size, [=] ZOOPARITY_KERNEL(int64_t i) { results[i] = {input[i], 0}; });
  }

  void Number() {
    BoundedValue* const results = values;
    const double number = node.number();
    m.ForEach(size, [=] ZOOPARITY_KERNEL(int64_t i) { results[i] = {number, 0}; });
  }

  void View() {
    BoundedValue* const results = values;
    const BoundedValue* const x = Operand(0);
    m.ForEachPosition(shape, std::array{OwnWalk()},
                      [=] ZOOPARITY_KERNEL(int64_t i, Positions<1> at) { results[i] = x[at[0]]; });
  }

  void CopyBase() {
    Map<1>([] ZOOPARITY_KERNEL(BoundedValue a) { return a; });
  }

  void Place() {
    BoundedValue* const results = values;
    const BoundedValue* const x = Operand(1);
    CopyBase();
    m.WillWriteAlong(ShapeOfOperand(1), OwnWalk());
    m.ForEachPosition(ShapeOfOperand(1), std::array{OwnWalk()},
                      [=] ZOOPARITY_KERNEL(int64_t i, Positions<1> at) { results[at[0]] = x[i]; });
  }

  void Take() {
    BoundedValue* const results = values;
    const BoundedValue *const x = Operand(0), *const indices = Operand(1);
    const int64_t length = SizeOfOperand(0);
    m.ForEach(size,
              [=] ZOOPARITY_KERNEL(int64_t i) { results[i] = x[PositionIn(length, indices[i])]; });
  }

  Scatter ScatterOnBase() {
    CopyBase();
    return {values, size, Operand(1), Operand(2), SizeOfOperand(1)};
  }

  void Sum() {
    BoundedValue* const results = values;
    const BoundedValue* const terms = Operand(0);
    const Arithmetic own = arithmetic;
    const bool is_float = FormatOf(node.type()).is_float();
    const Rounding rounding =
        Rounding::Of(node.type() == DATA_TYPE_F64 ? v1::PRECISION_FP64 : v1::PRECISION_FP32);
    const int64_t length = SizeOfOperand(0) / size;
    const bool is_long = is_float && length > kMostTermsForWorstCase;
    const BoundedValue* const long_sums =
        is_long ? m.LongSums(terms, size, length, rounding) : nullptr;
    m.ReduceRows(
        SumOfTerms{}, size, length,
        [=] ZOOPARITY_KERNEL(int64_t j, int64_t i) {
          const BoundedValue term = terms[j * length + i];
          return SumOfTerms{term, std::abs(term.exact)};
        },
        [=] ZOOPARITY_KERNEL(int64_t j, SumOfTerms all) {
          const double worst_case =
              static_cast<double>(length) *
              (kWorstCase.element * rounding.unit * all.magnitude + rounding.tiny);
          if (is_float)
            all.sum.bound += is_long ? kChannelSum.element * long_sums[j].bound : worst_case;
          results[j] = own.Settled(all.sum);
        });
  }

  void Largest() {
    BoundedValue* const results = values;
    const BoundedValue* const terms = Operand(0);
    const int64_t length = SizeOfOperand(0) / size;
    m.ReduceRows(
        LargestTerm{}, size, length,
        [=] ZOOPARITY_KERNEL(int64_t j, int64_t i) { return LargestTerm{terms[j * length + i]}; },
        [=] ZOOPARITY_KERNEL(int64_t j, LargestTerm largest) { results[j] = largest.value; });
  }

  M& m;
  const Region& region;
  const Region::Node& node;
  const std::vector<BoundedArray>& arrays;
  Arithmetic arithmetic;
  BoundedValue* values;
  Shape shape = ShapeOf(node);
  int64_t size = ElementCount(shape);
};

// The array of each result. The bounds are worst cases. With `tips`, they also admit each choice
// that rounding could tip.
template <typename M>
std::vector<BoundedArray> Evaluate(M& m, const Region& region, bool tips) {
  const std::vector<int> last_readers = LastReaders(region);
  std::vector<BoundedArray> arrays;
  for (int index = 0; index < region.nodes_size(); ++index) {
    const Region::Node& node = region.nodes(index);
    BoundedValue* const values = arrays.emplace_back(m.Allocate(ElementCount(ShapeOf(node)))).get();
    NodeEvaluator<M>{m, region, node, arrays, Arithmetic(node.type(), tips), values}.Run();
    for (const int operand : node.operands()) {
      if (last_readers[operand] == index) arrays[operand].reset();
    }
  }
  std::vector<BoundedArray> results;
  results.reserve(region.results_size());
  for (const int node : region.results()) results.push_back(arrays[node]);
  return results;
}

}  // namespace zooparity::audit::region

#endif  // ZOOPARITY_JUDGE_RULES_REGION_NODES_H_
