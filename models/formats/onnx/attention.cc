#include <cmath>
#include <optional>
#include <string>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formula.h"
#include "models/formats/onnx/fusions.h"
#include "models/formats/onnx/operators.h"
#include "models/formats/onnx/survey.h"
#include "models/graph/attention_fusion.h"

// The operator Attention, as its products and its softmax. A side that fuses joins those again.

namespace zooparity {
namespace {

using Arithmetic = Lowering::Arithmetic;
using Call = const OnnxCall&;
using Result = Lowering::Result;

constexpr int kMask = 3, kPastKey = 4, kPastValue = 5, kLengths = 6;

void BeginPart(Call call, const char* part) {
  call.to.BeginLayer(absl::StrCat(LayerNameOf(call.node()), "/", part));
}

// As samples, heads, positions and features. An input of three axes has its heads side by side.
Result ByHead(Call call, int input, const char* heads) {
  const Value& x = call[input];
  if (x.rank() == 4) return x;
  if (x.rank() != 3 || call.Int(heads, 0) < 1)
    return Refusal("needs inputs of four axes, or of three and the attribute ", heads);
  ASSIGN_OR_RETURN(const Value split,
                   call.to.Reshape(x, {x.shape[0], x.shape[1], call.Int(heads, 0), -1}));
  return call.to.Transpose(split, {0, 2, 1, 3});
}

// The keys or the values, after those of the past, and with a head for each of the queries'.
Result ForQueries(Call call, int input, int past, int64_t heads) {
  ASSIGN_OR_RETURN(Value x, ByHead(call, input, "kv_num_heads"));
  if (const std::optional<Value> earlier = call.Optional(past)) {
    ASSIGN_OR_RETURN(x, call.to.Concat({*earlier, x}, 2));
  }
  const int64_t own = x.shape[1];
  if (own == heads) return x;
  if (own == 0 || heads % own != 0) return Refusal("cannot share ", own, " heads among ", heads);
  RETURN_IF_ERROR(call.to.AllowTaps(heads));
  Picks picks(heads);
  for (int64_t head = 0; head < heads; ++head) picks[head] = head / (heads / own);
  return call.to.Pick(x, 1, picks, "repeat");
}

// What is added to the scores, if anything.
absl::StatusOr<std::optional<Value>> MaskOf(Call call, int64_t queries, int64_t keys) {
  Lowering& to = call.to;
  const Value zero = Value::Of(Array::Scalar(0)), never = Value::Of(Array::Scalar(-INFINITY));
  std::optional<Value> mask = call.Optional(kMask);
  if (mask && mask->integral()) {
    ASSIGN_OR_RETURN(mask, to.Compute("x0 x1 x2 where", {*mask, zero, never}, "where"));
  }
  // How far from its own position a query sees. A negative number sets no limit.
  const int64_t left = call.Int("left_window_size", -1),
                right = call.Int("is_causal", 0) != 0 ? 0 : call.Int("right_window_size", -1);
  if (left >= 0 || right >= 0) {
    const std::optional<Value> earlier = call.Optional(kPastKey);
    const int64_t past = earlier ? earlier->shape[2] : 0;
    RETURN_IF_ERROR(to.allowance().Take({queries, keys}));
    const Array is_seen = Array::Make({queries, keys}, /*integral=*/true, [=](int64_t i) {
      const int64_t ahead = i % keys - (past + i / keys);
      return (left < 0 || -ahead <= left) && (right < 0 || ahead <= right);
    });
    ASSIGN_OR_RETURN(mask, to.Compute("x0 x1 x2 where",
                                      {Value::Of(is_seen), mask.value_or(zero), never}, "where"));
  }
  if (!mask) return mask;
  return to.Tamed(*mask);
}

Result ScoresOf(Call call, const Value& query, const Value& key) {
  Lowering& to = call.to;
  BeginPart(call, "columns");
  ASSIGN_OR_RETURN(Value scores, to.Transpose(key, {0, 1, 3, 2}));
  BeginPart(call, "scores");
  ASSIGN_OR_RETURN(scores, to.MatrixProduct(query, scores));
  const double scale = call.Float("scale", 1 / std::sqrt(static_cast<double>(query.shape[3]))),
               cap = call.Float("softcap", 0);
  BeginPart(call, "scale");
  ASSIGN_OR_RETURN(scores, to.Scale(scores, cap == 0 ? scale : scale / cap));
  if (cap != 0) {
    ASSIGN_OR_RETURN(scores, to.Activate(scores, Activation::TANH));
    ASSIGN_OR_RETURN(scores, to.Scale(scores, cap));
  }
  BeginPart(call, "mask");
  ASSIGN_OR_RETURN(const std::optional<Value> mask, MaskOf(call, query.shape[2], key.shape[2]));
  return mask ? to.Combine(Arithmetic::kAdd, scores, *mask) : scores;
}

// True all along each row of scores that minus infinity masks whole.
Result MaskedRows(Lowering& to, const Value& scores, int64_t axis) {
  ASSIGN_OR_RETURN(Value y,
                   to.Reduce(Lowering::Reduction::kMax, scores, {axis}, /*keep_axes=*/true));
  ASSIGN_OR_RETURN(y, to.Compute("x0 " + NumberWord(kAboveMinusInfinity) + " <", {y}, kMaskedRows));
  ASSIGN_OR_RETURN(y, to.Expand(y, scores.shape));
  y.is_integral = true;
  return y;
}

Result IsRowMasked(Call call) { return MaskedRows(call.to, call[0], call.Int("axis", -1)); }

// A row that is masked whole gets no weights.
Result WeightsOf(Call call, const Value& scores) {
  Lowering& to = call.to;
  BeginPart(call, "softmax");
  ASSIGN_OR_RETURN(Value weights, to.Softmax(scores, -1, /*logarithm=*/false));
  if (!call.Optional(kMask) && call.Int("left_window_size", -1) < 0) return weights;
  BeginPart(call, "masked_rows");
  ASSIGN_OR_RETURN(const Value is_masked, MaskedRows(to, scores, -1));
  BeginPart(call, "weights");
  return to.Compute("x0 x1 x2 where", {is_masked, Value::Of(Array::Scalar(0)), weights}, "where");
}

Result Attention(Call call) {
  Lowering& to = call.to;
  BeginPart(call, "heads");
  ASSIGN_OR_RETURN(const Value query, ByHead(call, 0, "q_num_heads"));
  ASSIGN_OR_RETURN(const Value key, ForQueries(call, 1, kPastKey, query.shape[1]));
  ASSIGN_OR_RETURN(const Value value, ForQueries(call, 2, kPastValue, query.shape[1]));
  ASSIGN_OR_RETURN(Value y, ScoresOf(call, query, key));
  ASSIGN_OR_RETURN(y, WeightsOf(call, y));
  to.BeginLayer(LayerNameOf(call.node()));
  ASSIGN_OR_RETURN(y, to.MatrixProduct(y, value));
  if (call[0].rank() == 4) return y;
  BeginPart(call, "join");
  ASSIGN_OR_RETURN(y, to.Transpose(y, {0, 2, 1, 3}));
  return to.Reshape(y, {y.shape[0], y.shape[1], -1});
}

std::string ObjectionTo(const OnnxAttributes& attributes) {
  const onnx::NodeProto& node = attributes.node();
  const auto has = [&](int input) {
    return input < node.input_size() && !node.input(input).empty();
  };
  if (has(kLengths)) return "with nonpad_kv_seqlen";
  // ONNX's reference caps the scores after it masks them, and the frameworks before.
  const bool is_masked = has(kMask) || attributes.Int("is_causal", 0) != 0 ||
                         attributes.Int("left_window_size", -1) >= 0 ||
                         attributes.Int("right_window_size", -1) >= 0;
  return is_masked && attributes.Float("softcap", 0) != 0 ? "with both a softcap and a mask" : "";
}

}  // namespace

void AddOnnxAttention(OnnxOperators& operators) {
  operators["Attention"] = {Attention, 3, OnnxOperator::kAll, ObjectionTo};
  operators[kIsRowMasked] = {IsRowMasked};
  operators[kIsRowMasked].sets_kind = true;
}

}  // namespace zooparity
