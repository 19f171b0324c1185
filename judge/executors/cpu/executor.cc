#include "judge/executors/cpu/executor.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/recording/layout.h"
#include "judge/executors/cpu/convolutions.h"
#include "judge/rules/matrix_product.h"

namespace zooparity::audit {
namespace {

// Channels last, at any rank.
Layout TableLayout(const Nchw& shape) {
  Shape rows = shape.axes();
  rows[1] = 1;
  Layout layout;
  for (const int64_t stride : StridesOf(rows)) layout.add_strides(stride * shape.c);
  layout.set_strides(1, 1);
  layout.set_capacity(RowsOf(shape) * shape.c);
  return layout;
}

template <typename Element>
Recorded StoredAs(DataType type, const Nchw& shape,
                  const std::function<void(const Place&, Tile&)>& load) {
  const auto elements = std::make_shared<std::vector<Element>>(RowsOf(shape) * shape.c);
  Recorded stored =
      Recorded::Owning(type, shape.axes(), TableLayout(shape), {elements, elements->data()});
  Tile tile;
  stored.ForEachPlace([&](const Place& place) {
    load(place, tile);
    for (int row = 0; row < place.rows; ++row)
      std::copy_n(tile[row].begin(), place.lanes,
                  &(*elements)[(place.row + row) * shape.c + place.channel]);
  });
  return stored;
}

std::function<void(const Place&, Tile&)> ExactPart(Field field) {
  return [field = std::move(field)](const Place& place, Tile& tile) {
    BoundedTile both;
    field(place, both);
    std::copy_n(both.exact.begin(), place.rows, tile.begin());
  };
}

}  // namespace

void* CpuExecutor::Scratch(size_t bytes) {
  // It is aligned for any value, and left as it is, since a kernel fills it.
  const std::shared_ptr<std::byte[]> memory(new std::byte[bytes]);
  kept_->push_back(memory);
  return memory.get();
}

Occurrences CpuExecutor::OccurrencesIn(const Recorded& indices, int64_t rows) {
  Indices first(rows, -1), next(indices.size(), -1);
  for (int64_t position = indices.size(); position-- > 0;) {
    if (const int64_t row = RowAt(indices[position], rows); row >= 0)
      next[position] = std::exchange(first[row], position);
  }
  return {Constant(std::move(first)), Constant(std::move(next))};
}

Recorded CpuExecutor::Array(const double* values, const Nchw& shape) const {
  const Shape axes = shape.axes();
  return Recorded::Owning(DATA_TYPE_F64, axes, RowMajor(axes), {kept_, values});
}

Recorded CpuExecutor::Stored(DataType type, const TiledTerms& terms) {
  return type == DATA_TYPE_F32 || IsNarrow(type)
             ? StoredAs<float>(DATA_TYPE_F32, terms.like.shape(), terms.load)
             : StoredAs<double>(DATA_TYPE_F64, terms.like.shape(), terms.load);
}

Recorded CpuExecutor::StoredIndices(const Nchw& shape, const Field& field) {
  return StoredAs<int32_t>(DATA_TYPE_I32, shape, ExactPart(std::cref(field)));
}

TiledTerms CpuExecutor::Terms(const Nchw& kept, const Recorded& tensor) {
  const Recorded like = tensor.GroupedBy(kept);
  return {like, [like](const Place& place, Tile& tile) { like.Load(place, tile); }};
}

TiledTerms CpuExecutor::ExactPartOf(const Recorded& like, Field field) {
  return {like, ExactPart(std::move(field))};
}

const BoundedValue* CpuExecutor::Shared(SumOf what, const std::vector<Recorded>& operands,
                                        const Nchw& kept, const Rounding& rounding,
                                        const std::function<const BoundedValue*()>& compute) {
  if (shared_sums_ == nullptr) return compute();
  return Constant(shared_sums_->Get(what, operands, kept, rounding, [&] {
    const BoundedValue* const sums = compute();
    return SharedSums::Sums(sums, sums + RowsOf(kept) * kept.c);
  }));
}

CpuExecutor::ProductSums CpuExecutor::Products(const Recorded& a, const Recorded& b,
                                               bool transpose_a, bool transpose_b) {
  const auto multiply = transpose_a   ? MultiplyLeftTransposed
                        : transpose_b ? MultiplyRightTransposed
                                      : audit::Multiply;
  const Nchw &left = a.shape(), &right = b.shape();
  const int64_t size = (transpose_a ? left.h : left.c) * (transpose_b ? right.c : right.h);
  const auto product = [&](const Values& lefts, const Values& rights) {
    auto* const sums = static_cast<double*>(Scratch(left.n * size * sizeof(double)));
    for (int64_t n = 0; n < left.n; ++n) {
      multiply({&lefts[left.Index(n, 0)], left.c, left.h},
               {&rights[right.Index(n, 0)], right.c, right.h}, sums + n * size);
    }
    return sums;
  };
  return {product(a.values(), b.values()), product(Squared(a.values()), Squared(b.values()))};
}

CpuExecutor::ProductSums CpuExecutor::TermsOfImage(const Recorded& source, const Recorded& filters,
                                                   const Windowing& windowing,
                                                   Direction direction) {
  const ImageTerms& terms = Keep(ConvolveInFull(source, filters, windowing, direction));
  return {terms.sums.data(), terms.squares.data()};
}

const FilterTerms* CpuExecutor::TermsOfFilters(const Recorded& x, const Recorded& dy,
                                               const Nchw& filters, const Windowing& windowing) {
  return Constant(CorrelateInFull(x, dy, filters, windowing));
}

void CpuExecutor::Multiply(Matrices left, bool is_left_transposed, Matrices right, double* product,
                           bool adds) {
  const auto multiply = is_left_transposed ? MultiplyLeftTransposed : audit::Multiply;
  const int64_t size = (is_left_transposed ? left.columns : left.rows) * right.columns;
  Values terms(adds ? size : 0);
  for (int64_t i = 0; i < left.count; ++i, product += size) {
    multiply({left.values + i * left.rows * left.columns, left.rows, left.columns},
             {right.values + i * right.rows * right.columns, right.rows, right.columns},
             adds ? terms.data() : product);
    std::transform(terms.begin(), terms.end(), product, product, std::plus());
  }
}

const BandGradient* CpuExecutor::Correlate(const Recorded& x, const BandSums& dy,
                                           const Windowing& windowing) {
  const int64_t count = windowing.slides.taps() * x.shape().c * dy.bands;
  auto* const gradients = static_cast<BandGradient*>(Scratch(count * sizeof(BandGradient)));
  BandProducts::Correlate(x, dy, windowing, gradients);
  return gradients;
}

void CpuExecutor::Expect(int output, Limits limits, Field field) {
  expectations_.emplace_back(output, limits,
                             [kept = kept_, field = std::move(field)](
                                 const Place& place, BoundedTile& tile) { field(place, tile); });
}

void CpuExecutor::ExpectFilters(const BoundedValue* expected, const ChannelSurvey* dy,
                                bool are_independent) {
  const Recorded& filters = evidence_.outputs[0];
  Expectation& whole = expectations_.emplace_back(evidence_, 0, kWeightGradient);
  for (int64_t i = 0; i < filters.size(); ++i) whole.Set(i, expected[i]);
  Values energies(filters.shape().n);
  for (size_t k = 0; k < energies.size(); ++k) energies[k] = dy[k].squares;
  whole.copies = CopiesOfAChannel(std::move(energies));
  if (are_independent) whole.independent_group = filters.size() / filters.shape().n;
}

void CpuExecutor::TallyBands(const Banding& banding, const BandSums& own,
                             const std::vector<BoundedValue>& expected) {
  BandTally tally{.count = std::ssize(expected)};
  for (int64_t i = 0; i < tally.count; ++i) {
    tally.exact += expected[i].exact * expected[i].exact;
    tally.bound += expected[i].bound * expected[i].bound;
    tally.largest_bound = Larger(tally.largest_bound, expected[i].bound);
    tally.norm += own.squares[i];
  }
  const double pooled = std::sqrt(tally.bound / static_cast<double>(tally.count));
  for (int64_t i = 0; i < tally.count; ++i) {
    const double error = std::abs(own.plain[i] - expected[i].exact);
    tally.error += error * error;
    tally.largest_error = Larger(tally.largest_error, error);
    tally.worst_share =
        Larger(tally.worst_share, error / (banding.limits.element * (expected[i].bound + pooled)));
  }
  for (double* squares : {&tally.error, &tally.exact, &tally.bound, &tally.norm})
    *squares = std::sqrt(*squares);
  banded_ = {banding, tally};
}

}  // namespace zooparity::audit
