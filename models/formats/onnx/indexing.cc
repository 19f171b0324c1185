#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/onnx/operators.h"
#include "models/formats/tensors/array_math.h"

// The operators with which exporters build masks and tables of positions, and pick tokens.

namespace zooparity {
namespace {

using Call = const OnnxCall&;
using Result = Lowering::Result;

// What tuples of indices pick from a tensor: runs of `length` elements, in row-major order.
struct Runs {
  std::vector<int64_t> starts;
  int64_t length;
  // Of all the runs together.
  Shape shape;
};

absl::StatusOr<Runs> RunsOf(const Shape& whole, Call call) {
  const Shape& tuples = call[1].shape;
  ASSIGN_OR_RETURN(const std::vector<int64_t> indices, call.Integers(1, "indices"));
  if (tuples.empty() || tuples.back() < 1 || tuples.back() > std::ssize(whole))
    return Refusal("indices of ", Describe(tuples), " do not fit ", Describe(whole));
  const int64_t depth = tuples.back();
  Runs runs{.starts = std::vector<int64_t>(indices.size() / depth),
            .length = ElementCount(std::span(whole).subspan(depth)),
            .shape = Shape(tuples.begin(), tuples.end() - 1)};
  runs.shape.insert(runs.shape.end(), whole.begin() + depth, whole.end());
  const Shape strides = StridesOf(whole);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t index = indices[i], length = whole[i % depth];
    if (index < -length || index >= length)
      return Refusal("the index ", index, " is outside an axis of length ", length);
    runs.starts[i / depth] += (index < 0 ? index + length : index) * strides[i % depth];
  }
  return runs;
}

// places + step * indices, where a negative index counts back from `length`.
Result Advanced(Lowering& to, const Value& places, const Value& indices, int64_t length,
                int64_t step) {
  return to.Compute(absl::StrCat("x0 0 < x0 ", length, " + x0 where ", step, " * x1 +"),
                    {indices, places}, "gather");
}

Result GatherByComputedTuples(Call call) {
  const Shape &whole = call[0].shape, &tuples = call[1].shape;
  if (tuples.empty() || tuples.back() > std::ssize(whole))
    return Refusal("indices of ", Describe(tuples), " do not fit ", Describe(whole));
  Value rows = Value::Of(Array::OfIntegers({}, {0}));
  int64_t count = 1;
  for (int64_t axis = tuples.back(); axis-- > 0; count *= whole[axis]) {
    ASSIGN_OR_RETURN(const Value indices, call.to.Slice(call[1], -1, axis, axis + 1));
    ASSIGN_OR_RETURN(rows, Advanced(call.to, rows, indices, whole[axis], count));
  }
  rows.shape.pop_back();
  Shape shape = {count};
  shape.insert(shape.end(), whole.begin() + tuples.back(), whole.end());
  ASSIGN_OR_RETURN(const Value table, call.to.Reshape(call[0], shape));
  return call.to.Embed(table, rows);
}

Result GatherNd(Call call) {
  if (call[1].node) return GatherByComputedTuples(call);
  ASSIGN_OR_RETURN(const Runs runs, RunsOf(call[0].shape, call));
  if (runs.length == 0) return Refusal("picks from an empty tensor");
  Picks picks = runs.starts;
  for (int64_t& pick : picks) pick /= runs.length;
  ASSIGN_OR_RETURN(const Value rows, call.to.Reshape(call[0], {-1, runs.length}));
  ASSIGN_OR_RETURN(const Value picked, call.to.Pick(rows, 0, picks, "gather"));
  return call.to.Reshape(picked, runs.shape);
}

// The result picks its rows from those of the data, followed by those of the updates.
Result ScatterNd(Call call) {
  ASSIGN_OR_RETURN(const Runs runs, RunsOf(call[0].shape, call));
  if (call[2].shape != runs.shape)
    return Refusal("its updates are ", Describe(call[2].shape), ", not ", Describe(runs.shape));
  if (runs.starts.empty() || runs.length == 0) return call[0];
  ASSIGN_OR_RETURN(const Value rows, call.to.Reshape(call[0], {-1, runs.length}));
  ASSIGN_OR_RETURN(const Value updates, call.to.Reshape(call[2], {-1, runs.length}));
  RETURN_IF_ERROR(call.to.AllowTaps(rows.shape[0]));
  Picks picks(rows.shape[0]);
  std::iota(picks.begin(), picks.end(), 0);
  for (int64_t i = 0; i < std::ssize(runs.starts); ++i)
    picks[runs.starts[i] / runs.length] = rows.shape[0] + i;
  ASSIGN_OR_RETURN(const Value both, call.to.Concat({rows, updates}, 0));
  ASSIGN_OR_RETURN(const Value picked, call.to.Pick(both, 0, picks, "scatter"));
  return call.to.Reshape(picked, call[0].shape);
}

// Each index takes the place of one coordinate of its own element.
Result GatherElements(Call call) {
  const Shape &whole = call[0].shape, &shape = call[1].shape;
  ASSIGN_OR_RETURN(const int axis, AxisOf(call.Int("axis", 0), call[0].rank()));
  Shape reach = shape;
  if (reach.size() == whole.size()) reach[axis] = 0;
  if (!std::ranges::equal(reach, whole, std::less_equal()))
    return Refusal("indices of ", Describe(shape), " do not fit ", Describe(whole));
  Shape strides = StridesOf(whole);
  const int64_t length = whole[axis], step = std::exchange(strides[axis], 0);
  // Where each element would come from if its index were 0.
  RETURN_IF_ERROR(call.to.AllowTaps(ElementCount(shape)));
  Picks picks(ElementCount(shape));
  ForEachStrided(shape, strides, [&](int64_t i, int64_t first) { picks[i] = first; });
  ASSIGN_OR_RETURN(const Value all, call.to.Reshape(call[0], {-1}));

  if (call[1].node) {
    const Value firsts = Value::Of(Array::OfIntegers(shape, std::move(picks)));
    ASSIGN_OR_RETURN(const Value places, Advanced(call.to, firsts, call[1], length, step));
    return call.to.Embed(all, places);
  }
  ASSIGN_OR_RETURN(const Picks indices, call.Integers(1, "indices"));
  for (size_t i = 0; i < picks.size(); ++i) {
    if (indices[i] < -length || indices[i] >= length)
      return Refusal("the index ", indices[i], " is outside an axis of length ", length);
    picks[i] += (indices[i] + length) % length * step;
  }
  ASSIGN_OR_RETURN(const Value picked, call.to.Pick(all, 0, picks, "gather"));
  return call.to.Reshape(picked, shape);
}

// Each place of the extreme gets a rank, which is highest for the one that is wanted.
Result PlaceOfExtreme(bool is_max, Call call) {
  Lowering& to = call.to;
  ASSIGN_OR_RETURN(const int axis, AxisOf(call.Int("axis", 0), call[0].rank()));
  ASSIGN_OR_RETURN(const Value x, is_max ? call[0] : to.Compute("x0 neg", {call[0]}, "reduction"));
  ASSIGN_OR_RETURN(Value y, to.Reduce(Lowering::Reduction::kMax, x, {axis}, /*keep_axes=*/true));
  ASSIGN_OR_RETURN(y, to.Compute("x0 x1 ==", {x, y}, "comparison"));
  const int64_t length = x.shape[axis];
  RETURN_IF_ERROR(to.AllowTaps(length));
  Picks places(length);
  std::iota(places.begin(), places.end(), 0);
  // This copy is in fp32 on every side, so that no rank is rounded.
  ASSIGN_OR_RETURN(y, to.Pick(y, axis, places, "comparison"));
  const bool wants_last = call.Int("select_last_index", 0) != 0;
  if (!wants_last) std::ranges::reverse(places);
  Shape along(x.rank(), 1);
  along[axis] = length;
  const Value ranks = Value::Of(Array::OfIntegers(along, std::move(places)));
  ASSIGN_OR_RETURN(y, to.Compute("x0 x1 *", {y, ranks}, "reduction"));
  ASSIGN_OR_RETURN(y,
                   to.Reduce(Lowering::Reduction::kMax, y, {axis}, call.Int("keepdims", 1) != 0));
  ASSIGN_OR_RETURN(
      y, wants_last ? y : to.Compute(absl::StrCat(length - 1, " x0 -"), {y}, "reduction"));
  if (y.constant) y = Value::Of(y.array().As(/*integral=*/true));
  y.is_integral = true;
  return y;
}

Result Trilu(Call call) {
  const Value& x = call[0];
  if (x.rank() < 2) return Refusal("needs matrices, but gets ", Describe(x.shape));
  ASSIGN_OR_RETURN(const double diagonal, call.Number(1, "k", 0));
  const Shape matrix(x.shape.end() - 2, x.shape.end());
  RETURN_IF_ERROR(call.to.allowance().Take(matrix));
  const Array kept =
      Array::Make(matrix, /*integral=*/true, [&, upper = call.Int("upper", 1) != 0](int64_t i) {
        const int64_t above = i % matrix[1] - i / matrix[1];
        return upper ? static_cast<double>(above) >= diagonal
                     : static_cast<double>(above) <= diagonal;
      });
  ASSIGN_OR_RETURN(Value y, call.to.Compute("x1 x0 0 where", {x, Value::Of(kept)}, "triangle"));
  if (y.constant) y.constant = y.constant->As(x.integral());
  return y;
}

// Blocks of pixels become channels, or the other way round.
Result Shuffle(bool to_space, Call call) {
  const int64_t block = call.Int("blocksize", 0);
  if (call[0].rank() != 4 || block < 1 || block > ElementCount(call[0].shape))
    return Refusal("blocks of ", block, " do not fit ", Describe(call[0].shape));
  const Nchw x(call[0].shape);
  const int64_t channels = x.c / block / block;
  Shape parts = {x.n, x.c, x.h / block, block, x.w / block, block}, order = {0, 3, 5, 1, 2, 4},
        result = {x.n, -1, x.h / block, x.w / block};
  if (to_space) {
    const bool has_channels_first = call.Text("mode", "DCR") == "CRD";
    parts = has_channels_first ? Shape{x.n, channels, block, block, x.h, x.w}
                               : Shape{x.n, block, block, channels, x.h, x.w};
    order = has_channels_first ? Shape{0, 1, 4, 2, 5, 3} : Shape{0, 3, 4, 1, 5, 2};
    result = {x.n, channels, x.h * block, x.w * block};
  }
  ASSIGN_OR_RETURN(Value y, call.to.Reshape(call[0], parts));
  ASSIGN_OR_RETURN(y, call.to.Transpose(y, order));
  return call.to.Reshape(y, result);
}

}  // namespace

void AddOnnxIndexing(OnnxOperators& operators) {
  operators["GatherND"] = {GatherNd, 2, 2, [](const OnnxAttributes& attributes) {
                             return attributes.Int("batch_dims", 0) == 0 ? "" : "with batch_dims";
                           }};
  operators["ScatterND"] = {
      ScatterNd, 3, 3, [](const OnnxAttributes& attributes) {
        return attributes.Text("reduction", "none") == "none" ? "" : "with a reduction";
      }};
  operators["GatherElements"] = {GatherElements, 2, 2};
  operators["ArgMax"] = {std::bind_front(PlaceOfExtreme, true)};
  operators["ArgMin"] = {std::bind_front(PlaceOfExtreme, false)};
  operators["ArgMax"].sets_kind = operators["ArgMin"].sets_kind = true;
  operators["Trilu"] = {Trilu};
  operators["DepthToSpace"] = {std::bind_front(Shuffle, true)};
  operators["SpaceToDepth"] = {std::bind_front(Shuffle, false)};
}

}  // namespace zooparity
