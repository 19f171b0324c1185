// Every rule on both executors. It is built twice: with a GPU of plain loops, and with a real one.

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/program/sizes.h"
#include "judge/executors/cpu/region_values.h"
#include "judge/executors/cpu/rules.h"
#include "judge/executors/gpu/gpu_audit.h"
#include "tests/support/emulated_gpu.h"
#include "tests/support/fp32_sums.h"
#include "tests/support/recorded_operation.h"

namespace zooparity::audit {
namespace {

// What of an operation a GPU can test.
enum class OnGpu { kRule, kScreen, kNothing };

struct Case {
  Opcode opcode;
  std::vector<Shape> inputs, outputs;
  // In text format.
  std::string attributes;
  OnGpu on_gpu = OnGpu::kRule;
};

// No axis fills whole tiles.
const Shape kX = {3, 19, 5, 7}, kVector = {19};

std::vector<Case> ByElement() {
  const std::string words =
      "formula: 'x0 x1 < x0 exp x1 sin * x0 abs sqrt x1 abs 1 + log / x0 x1 <= + where "
      "x0 erf x1 cos max x0 neg min - x1 abs 0.3 pow + x0 x0 == *'";
  std::string deep = "x0";
  for (int i = 0; i < 20; ++i) deep.insert(0, "x0 ").append(" +");
  std::vector<Case> cases = {{RELU, {kX}, {kX}},
                             {RELU_BACKWARD, {kX, kX}, {kX}},
                             {CAST, {kX}, {kX}, "coefficients: 0.3"},
                             {WEIGHTED_SUM, {kX, kX, kX}, {kX}, "coefficients: [1, -0.1, 3]"},
                             {FORMULA, {kX, kX}, {kX}, words},
                             {FORMULA, {kX}, {kX}, "formula: '" + deep + "'", OnGpu::kNothing},
                             {CONCAT, {kX, {3, 2, 5, 7}, kX}, {{3, 40, 5, 7}}},
                             {SLICE, {kX}, {{3, 17, 5, 7}}, "first_channel: 1"},
                             {RESHAPE, {kX}, {{21, 5, 19}}},
                             {TRANSPOSE, {kX}, {{7, 3, 19, 5}}, "permutation: [3, 0, 1, 2]"},
                             {SOFTMAX, {kX}, {kX}},
                             {LOG_SOFTMAX, {kX}, {kX}},
                             {SOFTMAX_BACKWARD, {kX, kX}, {kX}},
                             {LOG_SOFTMAX_BACKWARD, {kX, kX}, {kX}}};
  for (int function = Activation::CLIP; function <= Activation::Function_MAX; ++function) {
    const std::string text =
        "activation { alpha: 0.2 beta: 0.5 function: " + std::to_string(function) + " }";
    cases.push_back({ACTIVATION, {kX}, {kX}, text});
    cases.push_back({ACTIVATION_BACKWARD, {kX, kX, kX}, {kX}, text});
  }
  for (int axes = 0; axes < 16; ++axes) {
    Shape part = kX;
    for (int axis = 0; axis < 4; ++axis) part[axis] = (axes >> axis & 1) == 1 ? 1 : part[axis];
    cases.push_back({axes % 2 == 0 ? MULTIPLY : BROADCAST_ADD, {kX, part}, {kX}});
    cases.push_back({REDUCE_SUM, std::vector<Shape>(1 + axes % 2, kX), {part}});
    cases.push_back({FORMULA_SUM,
                     {kX, kX},
                     {part},
                     axes % 3 == 0 ? "formula: 'x0'" : "formula: 'x0 x1 exp *'"});
  }
  // A GPU joins the parts of these in two rounds, or shares a row among many threads.
  cases.push_back({REDUCE_SUM, {{40001, 2}}, {{1, 2}}});
  cases.push_back({REDUCE_SUM, {{2051, 2, 17}}, {{1, 2, 1}}});
  cases.push_back({LOG_SOFTMAX, {{3, 1501}}, {{3, 1501}}});
  return cases;
}

std::vector<Case> Normalizations() {
  const Shape &x = kX, &v = kVector, weight = {19, 4, 3, 3};
  const std::string epsilon = "epsilon: 0.001";
  std::vector<Case> cases = {{BATCH_NORM_TRAINING, {x, v, v}, {x, v, v}, epsilon},
                             {BATCH_NORM_RELU_TRAINING, {x, v, v}, {x, v, v}, epsilon},
                             {BATCH_NORM_INFERENCE, {x, v, v, v, v}, {x}, epsilon},
                             {BATCH_NORM_RELU_INFERENCE, {x, v, v, v, v}, {x}, epsilon},
                             {BATCH_NORM_BACKWARD, {x, x, v, v, v}, {x, v, v}, epsilon},
                             {BATCH_NORM_RELU_BACKWARD, {x, x, v, v, v, x}, {x, v, v}, epsilon},
                             {BATCH_NORM_RELU_BACKWARD, {x, x, v, v, v, x, v}, {x, v, v}, epsilon},
                             {FOLD_BATCH_NORM, {weight, v, v, v, v}, {weight, v}, epsilon},
                             {FOLD_BATCH_NORM, {weight, v, v, v, v, v}, {weight, v}, epsilon}};
  const Shape rows = {21, 19}, row = {1, 19}, column = {21, 1}, scales = {1, 19, 5, 1},
              groups = {3, 19, 1, 1};
  cases.insert(
      cases.end(),
      {{LAYER_NORM, {rows, row, row}, {rows, column, column}, epsilon},
       {LAYER_NORM_BACKWARD, {rows, rows, row, column, column}, {rows, row, row}, epsilon},
       {RMS_NORM, {rows, row}, {rows, column}, epsilon},
       {RMS_NORM_BACKWARD, {rows, rows, row, column}, {rows, row}, epsilon},
       {GROUP_NORM, {x, scales, scales}, {x, groups, groups}, epsilon},
       {GROUP_NORM_BACKWARD, {x, x, scales, groups, groups}, {x, scales, scales}, epsilon}});
  // The statistics and the gamma of batch, group and layer norm.
  for (const auto& [s, g] : {std::pair<Shape, Shape>({1, 19, 1, 1}, {1, 19, 1, 1}),
                             {{3, 19, 1, 1}, {1, 19, 5, 1}},
                             {{3, 1, 1, 1}, {1, 19, 5, 7}}}) {
    cases.push_back({NORMALIZE, {x, g, g}, {x, s, s}, epsilon});
    cases.push_back({NORMALIZE_BACKWARD_DATA, {x, x, g, s, s}, {x}});
    cases.push_back({NORMALIZE_BACKWARD_SCALE, {x, x, s, s}, {g}});
    cases.push_back({RUNNING_VARIANCE, {x, s, s}, {s}, "coefficients: [0.9, 0.1]"});
  }
  return cases;
}

std::vector<Case> Products() {
  const Shape x = {3, 70, 13, 14}, weight = {150, 70, 3, 2}, y = {3, 150, 7, 4}, rows = {75, 401},
              matrix = {150, 401}, columns = {75, 150}, small = {2, 9, 21};
  const std::string window =
      "window { height { size: 3 stride: 2 padding: 1 } width { size: 2 stride: 3 gaps: 1 } }";
  std::vector<Case> cases = {
      {CONVOLUTION, {x, weight, {150}}, {y}, window},
      {CONVOLUTION_BACKWARD_DATA, {y, weight}, {x}, window},
      {TRANSPOSED_CONVOLUTION, {y, weight, {70}}, {x}, window},
      {CONVOLUTION_BACKWARD_WEIGHTS, {x, y}, {weight, {150}}, window},
      // A GPU multiplies these by tiles, and the emulated one takes the samples in two turns.
      {CONVOLUTION_BACKWARD_WEIGHTS, {{5, 70, 13, 20}, {5, 150, 7, 6}}, {weight}, window},
      {FUSED_CONVOLUTION,
       {x, weight, y, {150}},
       {y},
       window + " has_addend: true activation { function: LEAKY_RELU }"},
      {DENSE, {rows, matrix}, {columns}},
      {DENSE_BACKWARD_DATA, {columns, matrix}, {rows}},
      {DENSE_BACKWARD_WEIGHTS, {rows, columns}, {matrix}},
      {MATRIX_PRODUCT, {{1, 75, 401}, {1, 401, 150}}, {{1, 75, 150}}},
      {MATRIX_PRODUCT, {{1, 401, 75}, {1, 401, 150}}, {{1, 75, 150}}, "transpose_a: true"},
      {MATRIX_PRODUCT, {{1, 75, 401}, {1, 150, 401}}, {{1, 75, 150}}, "transpose_b: true"},
      {MATRIX_PRODUCT_ADD, {{2, 9, 70}, {2, 70, 21}, small}, {small}, "coefficients: [0.5, 2]"}};
  // A group of the last has one channel of x.
  for (const int64_t groups : {2, 10}) {
    const Shape narrow_x = {3, 10, 13, 14}, narrow_y = {3, 30, 7, 4},
                filters = {30, 10 / groups, 3, 2};
    const std::string text = window + " groups: " + std::to_string(groups);
    cases.insert(cases.end(),
                 {{CONVOLUTION, {narrow_x, filters}, {narrow_y}, text},
                  {CONVOLUTION_BACKWARD_DATA, {narrow_y, filters}, {narrow_x}, text},
                  {CONVOLUTION_BACKWARD_WEIGHTS, {narrow_x, narrow_y}, {filters}, text}});
  }
  return cases;
}

std::vector<Case> Attentions() {
  std::vector<Case> cases;
  // The host takes several heads of the first at once, and some queries of the second.
  for (const auto& [queries, keys] : {std::pair<int64_t, int64_t>(5, 11), {301, 450}}) {
    const Shape q = {2, 2, queries, 6}, k = {2, 2, keys, 6}, v = {2, 2, keys, 3},
                y = {2, 2, queries, 3}, sums = {2, 2, queries}, mask = {2, 1, 1, keys},
                dropout = {2, 2, queries, keys};
    const std::string scale = "coefficients: 0.3";
    cases.push_back({ATTENTION, {q, k, v, mask, dropout}, {y, sums}, scale});
    cases.push_back({ATTENTION_BACKWARD, {q, k, v, y, sums, y, mask, dropout}, {q, k, v}, scale});
    const std::string shared = scale + (queries > 5 ? " groups: 7" : " groups: 5");
    cases.push_back({ATTENTION_BACKWARD, {q, k, v, y, sums, y}, {q, k, v}, shared});
    if (queries > 5) continue;
    cases.push_back({ATTENTION, {q, k, v}, {y}, scale});
    cases.push_back({ATTENTION_BACKWARD, {q, k, v, y, sums, y}, {q, k, v}, scale});
  }
  // A GPU multiplies these by tiles, in every direction.
  const Shape q = {1, 2, 134, 70}, k = {1, 2, 75, 70}, v = {1, 2, 75, 21}, y = {1, 2, 134, 21};
  cases.push_back({ATTENTION, {q, k, v}, {y}, "coefficients: 0.1"});
  cases.push_back(
      {ATTENTION_BACKWARD, {q, k, v, y, {1, 2, 134}, y}, {q, k, v}, "coefficients: 0.1 groups: 2"});
  return cases;
}

std::vector<Case> Others() {
  const std::string planes = R"(axis_tables {} axis_tables {}
      axis_tables { ends: [1, 1, 3, 4] sources: [0, 0, 1, 1] weights: [1, 0.5, 0.5, 1] }
      axis_tables { ends: [2, 3] sources: [4, 1, 2] weights: [0.25, 0.75, 1] })";
  constexpr OnGpu kNothing = OnGpu::kNothing;
  const Shape y = {3, 19, 3, 5}, logits = {5, 19};
  const std::string
      window = "window { height { size: 3 stride: 2 padding: 1 } width { size: 3 stride: 1 } } ",
      lrn = "lrn { size: 5 alpha: 0.1 beta: 0.75 bias: 1 }",
      tables =
          "axis_tables {} axis_tables { ends: [2, 3] sources: [0, 1, 1] weights: [0.25, 0.75, 1] }";
  return {{MAX_POOL, {kX}, {y}, window},
          {MAX_POOL_BACKWARD, {kX, y, y}, {kX}, window, OnGpu::kScreen},
          {AVERAGE_POOL, {kX}, {y}, window},
          {AVERAGE_POOL, {kX}, {y}, window + "exclude_padding: true"},
          {AVERAGE_POOL_BACKWARD, {kX, y, y}, {kX}, window + "exclude_padding: true"},
          {CROSS_ENTROPY, {logits, {5}}, {logits, {1}}},
          {CROSS_ENTROPY_BACKWARD, {logits, {5}}, {logits}},
          {EMBEDDING, {{5}, {7, 19}}, {logits}},
          {EMBEDDING_BACKWARD, {{5}, logits}, {{7, 19}}},
          {LRN, {kX}, {kX}, lrn, kNothing},
          {LRN_BACKWARD, {kX, kX, kX}, {kX}, lrn, kNothing},
          {RESAMPLE, {{9, 2}}, {{9, 2}}, tables},
          {RESAMPLE, {{2, 3, 2, 5}}, {{2, 3, 4, 2}}, planes},
          {RESAMPLE_BACKWARD, {{9, 2}}, {{9, 2}}, tables}};
}

// Its nodes 0 and 1 are the inputs, and its last one is the result. A node is its word, and then
// its other fields.
Case RegionOf(const std::vector<std::pair<std::string, std::string>>& nodes, const Shape& result,
              OnGpu on_gpu = OnGpu::kRule) {
  std::string text = R"(nodes { word: 'input' number: 0 type: DATA_TYPE_F32 shape: [3, 19, 35] }
                        nodes { word: 'input' number: 1 type: DATA_TYPE_F32 shape: [1, 19, 1] })";
  for (const auto& [word, fields] : nodes) {
    const bool has_type = absl::StrContains(fields, "type:");
    absl::StrAppend(&text, " nodes { word: '", word, "' ", fields,
                    has_type ? "" : " type: DATA_TYPE_F32",
                    absl::StrContains(fields, "shape:") ? "" : " shape: [3, 19, 35]", " }");
  }
  return {REGION,
          {kX, kVector},
          {result},
          absl::StrCat("region { ", text, " results: ", nodes.size() + 1, " }"),
          on_gpu};
}

std::vector<Case> Regions() {
  std::vector<Case> cases;
  for (const char* word : {"tanh", "sigmoid", "expm1", "exp", "erf", "sin", "neg", "sqrt", "log1p"})
    cases.push_back(RegionOf({{"abs", "operands: 0"}, {word, "operands: 2"}}, kX));
  for (const char* word : {"+", "-", "*", "/", "max", "min", "pow"})
    cases.push_back(RegionOf({{"exp", "operands: 0"}, {word, "operands: [2, 1]"}}, kX));
  const std::pair<std::string, std::string> indices("abs", "operands: 0 type: DATA_TYPE_I64");
  cases.insert(
      cases.end(),
      {RegionOf({{"<", "operands: [0, 1]"},
                 {"round", "operands: 0 type: DATA_TYPE_BF16"},
                 {"floor", "operands: 0"},
                 {"where", "operands: [2, 3, 4]"},
                 {"+", "operands: [5, 0]"}},
                kX),
       RegionOf({{"view", "operands: 0 shape: [19, 3, 35] offset: 34 strides: [35, 665, -1]"},
                 {"sum", "operands: 2 shape: [19, 1, 1]"}},
                kVector),
       RegionOf({{"view", "operands: 0 shape: [19, 7] strides: [35, 2]"},
                 {"sum", "operands: 2 shape: [19, 1]"}},
                kVector),
       RegionOf({{"largest", "operands: 0 shape: [3, 19, 1]"}, {"-", "operands: [0, 2]"}}, kX),
       RegionOf(
           {{"place", "operands: [0, 1] offset: 3 strides: [1, 35, 1]"}, {"exp", "operands: 2"}},
           kX),
       RegionOf({indices, {"take", "operands: [1, 2]"}, {"exp", "operands: 3"}}, kX),
       RegionOf({{"place", "operands: [0, 1] strides: [0, 0, 0]"}, {"exp", "operands: 2"}}, kX,
                OnGpu::kNothing),
       RegionOf({indices, {"add_at", "operands: [0, 2, 0]"}}, kX, OnGpu::kNothing)});
  return cases;
}

std::vector<Case> AllCases() {
  std::vector<Case> all;
  for (const auto family : {ByElement, Normalizations, Products, Attentions, Others, Regions})
    std::ranges::move(family(), std::back_inserter(all));
  return all;
}

TEST(Rules, EveryOpcodeHasOneAndACaseHere) {
  std::set<Opcode> tested;
  for (const Case& each : AllCases()) tested.insert(each.opcode);
  for (int number = OPCODE_UNSPECIFIED + 1; number <= Opcode_MAX; ++number) {
    if (!Opcode_IsValid(number)) continue;
    Operation operation;
    operation.set_opcode(static_cast<Opcode>(number));
    SCOPED_TRACE(Opcode_Name(operation.opcode()));
    ASSERT_NO_THROW(RuleOf(operation));
    const bool has_rule = operation.opcode() != OPAQUE && operation.opcode() != WITNESSED &&
                          operation.opcode() != REGION;
    EXPECT_EQ(RuleOf(operation).expect != nullptr, has_rule);
    EXPECT_EQ(tested.contains(operation.opcode()), has_rule || operation.opcode() == REGION);
  }
}

// With seeded inputs, and outputs that are the rule's exact values as they are stored.
RecordedOperation Record(const Case& given, Storage storage) {
  Attributes attributes;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(given.attributes, &attributes));
  RecordedOperation recorded(given.opcode, given.inputs, given.outputs, attributes, storage);
  const Operation& operation = recorded.operation();
  const Program& program = recorded.recording().program();
  EXPECT_EQ(
      given.opcode == REGION ? CheckRegion(program, operation, 1e9) : SizesOf(program).status(),
      absl::OkStatus());
  std::mt19937 engine(given.opcode);
  const std::vector<OperandInfo> inputs = InputsOf(operation);
  for (TensorId id = 0; id < std::ssize(inputs); ++id) {
    const Role role = inputs[id].role;
    const bool is_positive =
        role == Role::kVariance || role == Role::kInverseDeviation || role == Role::kLabels;
    recorded.Write(id, DrawFloats(engine, ElementCount(given.inputs[id]), is_positive ? 4 : 0.25));
  }
  if (given.opcode == MAX_POOL_BACKWARD) {
    // Values that are drawn would tie in 16 bits, and then have several right results.
    Values distinct(ElementCount(given.inputs[0]));
    for (size_t i = 0; i < distinct.size(); ++i) distinct[i] = static_cast<double>(i * 37 % 101);
    recorded.Write(0, distinct);
  }
  if (given.opcode == REGION) {
    for (const TensorId id : operation.inputs())
      recorded.Write(id, DrawFloats(engine, ElementCount(given.inputs[id]), 0.25));
    const auto values = RegionValues(EvidenceOf(recorded.recording(), 0), /*tips=*/false).front();
    Values exact(ElementCount(given.outputs[0]));
    for (int64_t i = 0; i < std::ssize(exact); ++i) exact[i] = values[i].exact;
    recorded.Write(operation.outputs(0), exact);
    return recorded;
  }
  // An output may be judged from those before it.
  for (int place = 0; place < operation.outputs_size(); ++place) {
    const Evidence evidence = EvidenceOf(recorded.recording(), 0);
    Expectation expected = ExpectationsOf(evidence).at(place);
    expected.MakeWhole(evidence.outputs[expected.output]);
    recorded.Write(operation.outputs(expected.output), expected.exact);
  }
  return recorded;
}

class Executors : public testing::TestWithParam<std::tuple<Case, Storage>> {
 protected:
  void SetUp() override {
    // The emulated GPU poisons all that it allocates, which takes long if that is much.
    setenv(kEmulatedFreeBytes, "268435456", /*replace=*/1);
    static const auto* const gpu = new auto(gpu_audit::OpenGpu(0));
    if (!gpu->ok() && std::getenv("ZOOPARITY_REQUIRE_GPU") == nullptr)
      GTEST_SKIP() << gpu->status();
    ASSERT_EQ(gpu->status(), absl::OkStatus());
    gpu_ = gpu->value().get();
  }

  // Empty unless the GPU passes the operation.
  static std::vector<Assessment> Passes(gpu_audit::GpuAudit& audit) {
    gpu_audit::Preview preview = audit.Look(0, /*wants_passes=*/true).value();
    EXPECT_FALSE(preview.scans.empty());
    return preview.passes[0];
  }

  gpu_audit::Gpu* gpu_ = nullptr;
};

void ExpectAlike(const Assessment& cpu, const Assessment& gpu, const Storage& storage) {
  EXPECT_TRUE(gpu.on_gpu);
  EXPECT_EQ(std::tuple(cpu.outcome, cpu.by_bands, cpu.fingerprint),
            std::tuple(gpu.outcome, gpu.by_bands, gpu.fingerprint));
  // The CPU picks its worst element by an estimate, which may be a quarter off. Each has
  // its own rounding in fp64 too.
  EXPECT_NEAR(cpu.ratio, gpu.ratio, 0.25 * cpu.ratio + 1e-6);
  EXPECT_NEAR(cpu.relative_error, gpu.relative_error, 1e-4 * cpu.relative_error);
  // Apart from the ratio, this follows from the bounds alone.
  const auto width = [](const Assessment& pass) {
    return (pass.smallest_scale - (pass.by_bands ? 0 : 0x1p-23)) / (1 + pass.ratio);
  };
  // Narrow sums depend on how many values are zero, which a fused multiply-add may change by one.
  EXPECT_NEAR(width(cpu), width(gpu), (storage.narrow_roundings > 0 ? 1e-3 : 1e-5) * width(cpu));
}

TEST_P(Executors, AgreeOnARightResultAndPassNoWrongOne) {
  const auto& [given, storage] = GetParam();
  RecordedOperation recorded = Record(given, storage);
  for (const bool in_full : {false, true}) {
    if (in_full && RuleOf(recorded.operation()).screen == nullptr) continue;
    const Options options{.in_full = in_full, .strict_sums = true};
    SCOPED_TRACE(in_full);
    const auto audit = gpu_audit::GpuAudit::Create(*gpu_, {&recorded.recording()}, in_full).value();
    const std::vector<Assessment> cpu = recorded.Audit(options), gpu = Passes(*audit);
    const OnGpu on_gpu = given.on_gpu;
    ASSERT_EQ(gpu.size(),
              on_gpu == OnGpu::kRule || (on_gpu == OnGpu::kScreen && !in_full) ? cpu.size() : 0);
    for (const Assessment& pass : gpu) ExpectAlike(cpu[pass.output], pass, storage);

    for (const Assessment& pass : cpu) {
      SCOPED_TRACE(pass.output);
      ASSERT_EQ(pass.outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND);
      const TensorId id = recorded.operation().outputs(pass.output);
      const Values right = recorded.recording().View(id).Read();
      const double rms =
          std::sqrt(std::inner_product(right.begin(), right.end(), right.begin(), 0.0) /
                    static_cast<double>(right.size()));
      Values wrong = right;
      // A stored value cannot be off by less than one step of its format.
      const double step = FormatOf(recorded.recording().tensor(id).type()).StepAt(right.back());
      wrong.back() += std::max(pass.smallest_element * rms, given.opcode == REGION ? step : 0);
      recorded.Write(id, wrong);
      EXPECT_TRUE(Passes(*audit).empty());
      EXPECT_TRUE(recorded.Audit(options)[pass.output].IsFault());
      recorded.Write(id, right);
    }
  }
}

// The second is as a native side computes, and the last two are as PyTorch does.
const std::vector<Storage> kStorages = {
    {DATA_TYPE_F32}, {DATA_TYPE_BF16}, {DATA_TYPE_BF16, 16}, {DATA_TYPE_F16, 40}};

INSTANTIATE_TEST_SUITE_P(Operations, Executors,
                         testing::Combine(testing::ValuesIn(AllCases()),
                                          testing::ValuesIn(kStorages)),
                         [](const auto& info) {
                           return Opcode_Name(std::get<Case>(info.param).opcode) + "_" +
                                  std::to_string(info.index);
                         });

}  // namespace
}  // namespace zooparity::audit
