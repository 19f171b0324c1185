#include "judge/executors/gpu/region.h"

#include <algorithm>
#include <map>
#include <utility>

#include "judge/executors/gpu/executor.h"
#include "judge/rules/region_nodes.h"
#include "judge/rules/sums.h"

namespace zooparity::gpu_audit {
namespace region {

using audit::region::BoundedArray;
using audit::region::Format;
using audit::region::Positions;
using audit::region::Scatter;
using audit::region::Walk;

// After those that follow each other evenly in every walk have been merged.
constexpr int kMostAxes = 8;

template <size_t kWalks, typename Kernel>
struct Walker {
  ZOOPARITY_KERNEL void operator()(int thread) const {
    Positions<kWalks> at = offsets;
    int rest = thread;
    for (int axis = 0; axis < kMostAxes && axis < axes; ++axis) {
      const int next = axis + 1 == axes ? 0 : rest / lengths[axis];
      for (size_t w = 0; w < kWalks; ++w) at[w] += (rest - next * lengths[axis]) * strides[axis][w];
      rest = next;
    }
    kernel(thread, at);
  }

  Kernel kernel;
  Positions<kWalks> offsets{};
  // The innermost first.
  int axes = 0;
  int lengths[kMostAxes]{};
  Positions<kWalks> strides[kMostAxes]{};
};

struct FiniteTerm {
  ZOOPARITY_KERNEL double operator()(int row, int column) const {
    const double exact = terms[column * length + row].exact;
    return std::isfinite(exact) ? exact : 0;
  }

  const BoundedValue* terms;
  int64_t length;
};

// The machine of judge/rules/region_nodes.h. It must outlive its arrays.
class Machine : public GpuExecutor {
 public:
  Machine(const Chain& chain, const audit::EvidenceOn<Operand>& evidence)
      : GpuExecutor(chain, evidence, {}), inputs_(evidence.inputs) {}

  // The kernels of a chain run in order, so a later one may overwrite what an earlier one read.
  BoundedArray Allocate(int64_t count) {
    auto spare = spares_.extract(count);
    return {spare ? spare.mapped() : audit::Allocate<BoundedValue>(*this, count),
            [this, count](BoundedValue* values) { spares_.emplace(count, values); }};
  }

  Table Input(int place) const { return TableOf(inputs_[place]); }

  template <size_t kWalks, typename Kernel>
  void ForEachPosition(const Shape& shape, const std::array<Walk, kWalks>& walks, Kernel kernel) {
    Walker<kWalks, Kernel> walker{kernel};
    for (size_t w = 0; w < kWalks; ++w) walker.offsets[w] = walks[w].offset;
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] == 1) continue;
      const int last = walker.axes - 1;
      Positions<kWalks> strides{};
      bool is_even = last >= 0;
      for (size_t w = 0; w < kWalks; ++w) {
        strides[w] = walks[w].strides[axis];
        is_even = is_even && strides[w] == walker.strides[last][w] * walker.lengths[last];
      }
      if (is_even) {
        walker.lengths[last] *= static_cast<int>(shape[axis]);
        continue;
      }
      if (walker.axes == kMostAxes) return Decline();
      walker.strides[walker.axes] = strides;
      walker.lengths[walker.axes++] = static_cast<int>(shape[axis]);
    }
    ForEach(ElementCount(shape), walker);
  }

  void WillWriteAlong(const Shape& shape, const Walk& walk) {
    std::multimap<int64_t, int64_t> by_stride;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1) by_stride.emplace(std::abs(walk.strides[axis]), shape[axis]);
    }
    int64_t reach = 0;
    for (const auto& [stride, length] : by_stride) {
      if (stride <= reach) Decline();
      reach += stride * (length - 1);
    }
  }

  const BoundedValue* LongSums(const BoundedValue* terms, int64_t count, int64_t length,
                               const audit::Rounding& rounding) {
    const Frame frame{Nchw({1, count, length}), Nchw({1, count})};
    return audit::Sums(static_cast<GpuExecutor&>(*this),
                       FramedTerms<FiniteTerm>{frame, {terms, length}}, rounding);
  }

  // Both depend on the order of their writes.
  void Put(const Scatter& /*scatter*/) { Decline(); }
  void AddAt(const Scatter& /*scatter*/, DataType /*type*/) { Decline(); }

 private:
  const std::vector<Operand>& inputs_;
  std::multimap<int64_t, BoundedValue*> spares_;
};

// One output, against the values that are expected without any tipped choice and with each.
struct Comparison {
  // Of what is not finite, only an equal value passes. The host knows more.
  ZOOPARITY_KERNEL Tested Against(const BoundedValue* values, int row, int column) const {
    const double own = recorded(row, column);
    const BoundedValue value = values[recorded.IndexOf(row, column)];
    if (std::abs(own) + std::abs(value.exact) + value.bound < audit::region::kLargestTallied)
      return {own, format.AsStored(value)};
    return {own == value.exact ? 0 : NAN, {0, 0}};
  }

  Table recorded;
  Format format;
  const BoundedValue *plain, *with_tips;
};

Check CheckOutput(Chain chain, int output, Comparison comparison) {
  const Table recorded = comparison.recorded;
  const bool may_tip = comparison.with_tips != comparison.plain;
  const Count* const tipped =
      !may_tip
          ? nullptr
          : OverAll<Count>(chain, Grid::Of(recorded),
                           [=] ZOOPARITY_KERNEL(Count & count, int row, int column) {
                             const auto [own, expected] =
                                 comparison.Against(comparison.plain, row, column);
                             count.value += !(std::abs(own - expected.exact) <= expected.bound);
                           });
  const int64_t most_tipped = recorded.size() / audit::region::kElementsPerTip;
  return CheckOf(chain, output, recorded, {0, 1}, {}, [=] ZOOPARITY_KERNEL(int row, int column) {
    const bool has_tipped = may_tip && tipped->value > 0 && tipped->value <= most_tipped;
    return comparison.Against(has_tipped ? comparison.with_tips : comparison.plain, row, column);
  });
}

bool MakesAChoice(const Region::Node& node) {
  const RegionWord word = FindRegionWord(node.word()).value();
  return word.kind == RegionWord::Kind::kFloor || word.of_formula == Word::Kind::kLess ||
         word.of_formula == Word::Kind::kLessOrEqual || word.of_formula == Word::Kind::kEqual;
}

bool IsTooLarge(const Region::Node& node) {
  return ElementCount(ShapeOf(node)) > Chain::kMostElements;
}

}  // namespace region

std::vector<Check> PlanRegion(const Chain& chain, const audit::EvidenceOn<Operand>& evidence) {
  const Region& nodes = evidence.attributes().region();
  if (std::ranges::any_of(nodes.nodes(), region::IsTooLarge)) return {};
  region::Machine machine(chain, evidence);
  const auto plain = audit::region::Evaluate(machine, nodes, /*tips=*/false);
  if (!machine.is_able()) return {};
  const auto with_tips = std::ranges::any_of(nodes.nodes(), region::MakesAChoice)
                             ? audit::region::Evaluate(machine, nodes, /*tips=*/true)
                             : plain;
  std::vector<Check> checks;
  for (int output = 0; output < std::ssize(plain); ++output) {
    const Operand& result = evidence.outputs[output];
    checks.push_back(region::CheckOutput(machine.chain(), output,
                                         {TableOf(result), region::Format(result.type()),
                                          plain[output].get(), with_tips[output].get()}));
  }
  return checks;
}

}  // namespace zooparity::gpu_audit
