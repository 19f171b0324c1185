#include "core/program/operations.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <stdexcept>

#include "core/program/operation_checks.h"

namespace zooparity {
namespace {

namespace check = operation_checks;
using enum Role;
using enum PrecisionClass;
using enum OperandInfo::Count;

constexpr bool kAnyRank = true, kFourAxes = false;

// clang-format off
std::vector<OperationInfo> Products() {
  constexpr OperandInfo x{kX, "nchw"}, dx{kDx, "nchw"}, y{kY, "nkpq"}, dy{kDy, "nkpq"},
      weight{kWeight, "kcrs"}, dweight{kDweight, "kcrs"},
      bias{kBias, "k111", kOptional}, dbias{kDbias, "k111", kOptional},
      a{kX, "n..1"}, b{kOther, "n..1"}, c{kAddend, "n..1"}, product{kY, "n..1"};
  const auto convolution = [](Opcode opcode, std::vector<OperandInfo> in,
                              std::vector<OperandInfo> out) -> OperationInfo {
    return {opcode, std::move(in), std::move(out), check::ConvolutionFits, check::CostOfFilters,
            kNarrow, kFourAxes, check::RespellGrouped};
  };
  return {
    convolution(CONVOLUTION,                  {x, weight, bias}, {y}),
    convolution(CONVOLUTION_BACKWARD_DATA,    {dy, weight},      {dx}),
    convolution(CONVOLUTION_BACKWARD_WEIGHTS, {x, dy},           {dweight, dbias}),
    convolution(FUSED_CONVOLUTION, {x, weight, {kAddend, "nkpq", kIfHasAddend}, bias}, {y}),
    convolution(TRANSPOSED_CONVOLUTION, {{kX, "nkpq"}, weight, {kBias, "c111", kOptional}},
                {{kY, "nchw"}}),
    {DENSE,               {x, weight, bias}, {y},  check::AlwaysFits, check::CostOfFilters, kNarrow},
    {DENSE_BACKWARD_DATA, {dy, weight},      {dx}, check::AlwaysFits, check::CostOfFilters, kNarrow},
    {DENSE_BACKWARD_WEIGHTS, {x, dy}, {dweight, dbias},
     check::AlwaysFits, check::CostOfFilters, kNarrow},
    {MATRIX_PRODUCT,     {a, b},    {product}, check::MatricesFit, check::CostOfMatrices, kNarrow},
    {MATRIX_PRODUCT_ADD, {a, b, c}, {product}, check::MatricesFit, check::CostOfMatrices, kNarrow},
  };
}

std::vector<OperationInfo> Attention() {
  // The heads are the channels, the queries the height, and the keys the output channels.
  constexpr const char *kByQuery = "nch.", *kByKey = "nck.";
  constexpr OperandInfo query{kQuery, kByQuery}, key{kKey, kByKey}, value{kValue, kByKey},
      y{kY, kByQuery}, mask{kMask, "NCHK", kOptional}, dropout{kDropout, "nchk", kOptional};
  return {
    {ATTENTION, {query, key, value, mask, dropout}, {y, {kLogSum, "nch1", kOptional}},
     check::AttentionFits, check::CostOfAttention, kNarrow},
    {ATTENTION_BACKWARD, {query, key, value, y, {kLogSum, "nch1"}, {kDy, kByQuery}, mask, dropout},
     {{kDquery, kByQuery}, {kDkey, kByKey}, {kDvalue, kByKey}},
     check::AttentionFits, check::CostOfAttention, kNarrow},
  };
}

constexpr OperandInfo x{kX, "nchw"}, y{kY, "nchw"}, dx{kDx, "nchw"}, dy{kDy, "nchw"};

// A row for an operation of any rank that costs one for each element.
OperationInfo Row(Opcode opcode, std::vector<OperandInfo> in, std::vector<OperandInfo> out,
                  bool (*fits)(const Operands&), PrecisionClass precision_class = kAsItsInputs) {
  return {opcode, std::move(in), std::move(out), fits, check::CostByElement, precision_class,
          kAnyRank};
}

// Batch norm has a vector for each statistic, and records the variance.
std::vector<OperationInfo> BatchNorms() {
  constexpr const char* kVector = "c111";
  constexpr OperandInfo gamma{kGamma, kVector}, beta{kBeta, kVector}, mean{kMean, kVector},
      variance{kVariance, kVector}, dgamma{kDgamma, kVector}, dbeta{kDbeta, kVector},
      weight{kWeight, "c..."};
  return {
    Row(BATCH_NORM_TRAINING,       {x, gamma, beta}, {y, mean, variance}, check::AlwaysFits),
    Row(BATCH_NORM_RELU_TRAINING,  {x, gamma, beta}, {y, mean, variance}, check::AlwaysFits),
    Row(BATCH_NORM_INFERENCE,      {x, gamma, beta, mean, variance}, {y}, check::AlwaysFits),
    Row(BATCH_NORM_RELU_INFERENCE, {x, gamma, beta, mean, variance}, {y}, check::AlwaysFits),
    Row(BATCH_NORM_BACKWARD, {x, dy, gamma, mean, variance}, {dx, dgamma, dbeta},
        check::AlwaysFits),
    Row(BATCH_NORM_RELU_BACKWARD, {x, dy, gamma, mean, variance, y, {kBeta, kVector, kOptional}},
        {dx, dgamma, dbeta}, check::AlwaysFits),
    Row(FOLD_BATCH_NORM, {weight, gamma, beta, mean, variance, {kBias, kVector, kOptional}},
        {weight, {kBias, kVector}}, check::FoldFits, kWide),
  };
}

// These normalise along any axes, and record the inverse of the deviation.
std::vector<OperationInfo> Normalizations() {
  constexpr const char* kShared = "NCHW";
  constexpr OperandInfo gamma{kGamma, kShared}, mean{kMean, kShared},
      inverse{kInverseDeviation, kShared};
  // These have the form of a library's kernel.
  const auto both_passes = [](Opcode forward, Opcode backward, const char* whole, const char* affine,
                              const char* statistics) -> std::array<OperationInfo, 2> {
    const OperandInfo own_x{kX, whole}, scale{kGamma, affine}, center{kMean, statistics},
        variance{kVariance, statistics};
    return {{{forward, {own_x, scale, {kBeta, affine}}, {{kY, whole}, center, variance},
              check::AlwaysFits, check::CostByElement, kAsItsInputs},
             {backward, {own_x, {kDy, whole}, scale, center, variance},
              {{kDx, whole}, {kDgamma, affine}, {kDbeta, affine}},
              check::AlwaysFits, check::CostByElement, kAsItsInputs}}};
  };
  const auto layer = both_passes(LAYER_NORM, LAYER_NORM_BACKWARD, "nc11", "1c11", "n111"),
             group = both_passes(GROUP_NORM, GROUP_NORM_BACKWARD, "nchw", "1ch1", "nc11");
  constexpr OperandInfo rows{kX, "nc11"}, scale{kGamma, "1c11"}, mean_square{kVariance, "n111"};
  return {
    layer[0], layer[1], group[0], group[1],
    {RMS_NORM, {rows, scale}, {{kY, "nc11"}, mean_square},
     check::AlwaysFits, check::CostByElement, kAsItsInputs},
    {RMS_NORM_BACKWARD, {rows, {kDy, "nc11"}, scale, mean_square}, {{kDx, "nc11"}, {kDgamma, "1c11"}},
     check::AlwaysFits, check::CostByElement, kAsItsInputs},
    Row(NORMALIZE, {x, gamma, {kBeta, kShared}}, {y, mean, inverse}, check::NormalizationFits),
    Row(NORMALIZE_BACKWARD_DATA, {x, dy, gamma, mean, inverse}, {dx}, check::NormalizationFits),
    Row(NORMALIZE_BACKWARD_SCALE, {x, dy, mean, inverse}, {{kDgamma, kShared}},
        check::NormalizationFits),
    Row(RUNNING_VARIANCE, {x, mean, {kOther, kShared}}, {{kVariance, kShared}},
        check::NormalizationFits, kWide),
    Row(LRN,                  {x},        {y},  check::LrnFits,    kWide),
    Row(LRN_BACKWARD,         {x, y, dy}, {dx}, check::LrnFits,    kWide),
    Row(SOFTMAX,              {x},        {y},  check::AlwaysFits, kWide),
    Row(SOFTMAX_BACKWARD,     {y, dy},    {dx}, check::AlwaysFits, kWide),
    Row(LOG_SOFTMAX,          {x},        {y},  check::AlwaysFits, kWide),
    Row(LOG_SOFTMAX_BACKWARD, {y, dy},    {dx}, check::AlwaysFits, kWide),
  };
}

std::vector<OperationInfo> ByElement() {
  constexpr OperandInfo terms{kX, "nchw", kOneOrMore}, repeated{kOther, "NCHW"}, sums{kY, "NCHW"};
  return {
    Row(RELU,                {x},           {y},    check::AlwaysFits),
    Row(RELU_BACKWARD,       {y, dy},       {dx},   check::AlwaysFits),
    Row(ACTIVATION,          {x},           {y},    check::ActivationFits),
    Row(ACTIVATION_BACKWARD, {x, y, dy},    {dx},   check::ActivationFits),
    Row(CAST,                {x},           {y},    check::HasCoefficientForEachInput),
    Row(WEIGHTED_SUM,        {terms},       {y},    check::HasCoefficientForEachInput),
    Row(MULTIPLY,            {x, repeated}, {y},    check::AllBroadcast),
    Row(BROADCAST_ADD,       {x, repeated}, {y},    check::AllBroadcast),
    Row(FORMULA,             {terms},       {y},    check::FormulaFits),
    Row(FORMULA_SUM,         {terms},       {sums}, check::FormulaFits, kWide),
    Row(REDUCE_SUM, {x, {kOther, "nchw", kOptional}}, {sums}, check::AllBroadcast, kWide),
  };
}

std::vector<OperationInfo> Movements() {
  const auto moves = [](Opcode opcode, Role from, Role to, bool (*fits)(const Operands&),
                        PrecisionClass precision_class, bool takes_any_rank) -> OperationInfo {
    return {opcode, {{from, "...."}}, {{to, "...."}}, fits, check::CostByElement, precision_class,
            takes_any_rank, check::RespellMovement};
  };
  return {
    {EMBEDDING, {{kIndices, "n111"}, {kWeight, ".c11"}}, {{kY, "nc11"}},
     check::AlwaysFits, check::CostByElement, kWide},
    {EMBEDDING_BACKWARD, {{kIndices, "n111"}, {kDy, "nc11"}}, {{kDweight, ".c11"}},
     check::AlwaysFits, check::CostByElement, kWide},
    Row(CONCAT, {{kX, "n.hw", kOneOrMore}}, {{kY, "n.hw"}}, check::ConcatFits),
    Row(SLICE,  {{kX, "n.hw"}},             {{kY, "n.hw"}}, check::SliceFits),
    moves(RESHAPE,           kX,  kY,  check::ReshapeFits,     kAsItsInputs, kAnyRank),
    moves(TRANSPOSE,         kX,  kY,  check::PermutationFits, kAsItsInputs, kAnyRank),
    moves(RESAMPLE,          kX,  kY,  check::TablesFit,       kWide,        kFourAxes),
    moves(RESAMPLE_BACKWARD, kDy, kDx, check::TablesFit,       kWide,        kFourAxes),
  };
}

std::vector<OperationInfo> PoolingAndLosses() {
  constexpr OperandInfo pooled{kY, "ncpq"}, dpooled{kDy, "ncpq"}, labels{kLabels, "n111"};
  const auto pooling = [](Opcode opcode, std::vector<OperandInfo> in,
                          OperandInfo out) -> OperationInfo {
    return {opcode, std::move(in), {out}, check::PoolingFits, check::CostByElement, kAsItsInputs};
  };
  return {
    pooling(MAX_POOL,              {x},                  pooled),
    pooling(MAX_POOL_BACKWARD,     {x, pooled, dpooled}, dx),
    pooling(AVERAGE_POOL,          {x},                  pooled),
    pooling(AVERAGE_POOL_BACKWARD, {x, pooled, dpooled}, dx),
    {CROSS_ENTROPY, {{kX, "nc11"}, labels}, {{kY, "nc11"}, {kLoss, "1111"}},
     check::AlwaysFits, check::CostByElement, kWide},
    {CROSS_ENTROPY_BACKWARD, {{kY, "nc11"}, labels}, {{kDx, "nc11"}},
     check::AlwaysFits, check::CostByElement, kWide},
  };
}
// clang-format on

// Nothing is known of their operands, so they list none.
std::vector<OperationInfo> Opaque() {
  return {{OPAQUE, {}, {}, check::AlwaysFits, check::CostAsStated, kAsItsInputs, kAnyRank},
          {WITNESSED, {}, {}, check::AlwaysFits, check::CostAsStated, kAsItsInputs, kAnyRank},
          {REGION, {}, {}, check::AlwaysFits, check::CostAsStated, kAsItsInputs, kAnyRank}};
}

std::vector<OperandInfo> Present(const std::vector<OperandInfo>& listed, int count,
                                 const Operation& operation) {
  std::vector<OperandInfo> present;
  for (const OperandInfo& operand : listed) {
    const bool is_absent = (operand.count == kOptional && std::ssize(present) == count) ||
                           (operand.count == kIfHasAddend && !operation.attributes().has_addend());
    if (!is_absent) present.push_back(operand);
    if (operand.count == kOneOrMore && count > std::ssize(present)) present.resize(count, operand);
  }
  if (std::ssize(present) != count) present.clear();
  return present;
}

std::optional<int> PlaceOf(Role role, const std::vector<OperandInfo>& operands) {
  const auto found = std::ranges::find(operands, role, &OperandInfo::role);
  return found == operands.end() ? std::nullopt : std::optional<int>(found - operands.begin());
}

}  // namespace

std::span<const OperationInfo> AllOperations() {
  static const auto* const rows = [] {
    auto* all = new std::vector<OperationInfo>;
    for (const auto family : {Products, Attention, BatchNorms, Normalizations, ByElement, Movements,
                              PoolingAndLosses, Opaque})
      std::ranges::move(family(), std::back_inserter(*all));
    return all;
  }();
  return *rows;
}

const OperationInfo* FindOperation(Opcode opcode) {
  const std::span<const OperationInfo> rows = AllOperations();
  const auto found = std::ranges::find(rows, opcode, &OperationInfo::opcode);
  return found == rows.end() ? nullptr : &*found;
}

const OperationInfo& InfoOf(const Operation& operation) {
  const OperationInfo* const row = FindOperation(operation.opcode());
  if (row == nullptr) throw std::logic_error("no row for " + Opcode_Name(operation.opcode()));
  return *row;
}

std::vector<OperandInfo> InputsOf(const Operation& operation) {
  return Present(InfoOf(operation).inputs, operation.inputs_size(), operation);
}

std::vector<OperandInfo> OutputsOf(const Operation& operation) {
  return Present(InfoOf(operation).outputs, operation.outputs_size(), operation);
}

std::optional<int> FindInput(const Operation& operation, Role role) {
  return PlaceOf(role, InputsOf(operation));
}

std::optional<int> FindOutput(const Operation& operation, Role role) {
  return PlaceOf(role, OutputsOf(operation));
}

bool IsReadAs(Role role, const Program& program, TensorId id) {
  return std::ranges::any_of(program.operations(), [&](const Operation& operation) {
    const std::optional<int> input = FindInput(operation, role);
    return input && operation.inputs(*input) == id;
  });
}

bool IsOfNormalization(Role role) {
  constexpr std::array kRoles = {kGamma, kBeta,     kDgamma,           kDbeta,
                                 kMean,  kVariance, kInverseDeviation, kLogSum};
  return std::ranges::count(kRoles, role) > 0;
}

double CostOf(const Program& program, const Operation& operation) {
  return InfoOf(operation).cost(Operands(program, operation));
}

Operands::Operands(const Program& program, const Operation& operation)
    : operation(operation), attributes(operation.attributes()) {
  for (const TensorId id : operation.inputs()) in.push_back(ShapeOf(program.tensors(id)));
  for (const TensorId id : operation.outputs()) out.push_back(ShapeOf(program.tensors(id)));
}

template <typename Matches>
const Shape* Operands::FindIf(const Matches& matches) const {
  const std::vector<OperandInfo> inputs = InputsOf(operation), outputs = OutputsOf(operation);
  if (const auto found = std::ranges::find_if(inputs, matches); found != inputs.end())
    return &in[found - inputs.begin()];
  const auto found = std::ranges::find_if(outputs, matches);
  return found == outputs.end() ? nullptr : &out[found - outputs.begin()];
}

const Shape* Operands::Find(Role role) const {
  return FindIf([role](const OperandInfo& operand) { return operand.role == role; });
}

const Shape* Operands::Find(std::string_view axes) const {
  return FindIf([axes](const OperandInfo& operand) { return operand.axes == axes; });
}

}  // namespace zooparity
