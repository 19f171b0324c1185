// The audit of a fused kernel by the rules of the operations inside it. It is built twice: with a
// GPU of plain loops, and with a real one.

#include "core/program/region.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/program/formats.h"
#include "core/program/program.h"
#include "core/recording/fingerprint.h"
#include "core/recording/layout.h"
#include "google/protobuf/text_format.h"
#include "judge/executors/cpu/audit.h"
#include "judge/executors/gpu/window_audit.h"
#include "judge/rules/region_format.h"

namespace zooparity::audit {
namespace {

using ::testing::HasSubstr;

constexpr v1::AuditOutcome kPasses = v1::AUDIT_OUTCOME_WITHIN_BOUND,
                           kFails = v1::AUDIT_OUTCOME_BEYOND_BOUND;
constexpr int kCount = 4096;

// `fields` are those of the message beyond its word, such as "operands: [0, 1] shape: 4".
std::string Node(const std::string& word, const std::string& fields,
                 const std::string& type = "F32") {
  return absl::StrCat("nodes { word: '", word, "' type: DATA_TYPE_", type, " ", fields, " } ");
}

std::string Vector(const std::string& word, const std::string& operands,
                   const std::string& type = "F32") {
  return Node(word, absl::StrCat("operands: [", operands, "] shape: ", kCount), type);
}

std::string Number(double number) { return Node("number", absl::StrCat("number: ", number)); }

// Its node 0 is the one input, and its last node the one output.
Program RegionOf(const std::string& nodes, int64_t outputs, DataType type) {
  Program program;
  program.set_format_version(kProgramFormatVersion);
  for (const int64_t length : {int64_t{kCount}, outputs}) {
    Tensor& tensor = *program.add_tensors();
    tensor.set_type(program.tensors_size() == 1 ? DATA_TYPE_F32 : type);
    tensor.add_shape(length);
  }
  Operation& operation = *program.add_operations();
  operation.set_opcode(REGION);
  operation.add_inputs(0);
  operation.add_outputs(1);
  Region& region = *operation.mutable_attributes()->mutable_region();
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(Vector("input", "") + nodes, &region));
  region.add_results(region.nodes_size() - 1);
  return program;
}

// If there is a GPU, it must pass the recording's one operation just if the host does.
void ExpectTheSameOnAGpu(const Recording& recording, const Assessment& on_host) {
  static const auto* const gpu = new auto(gpu_audit::OpenGpu(0));
  if (!gpu->ok() && std::getenv("ZOOPARITY_REQUIRE_GPU") == nullptr) return;
  gpu_audit::Workspace workspace(*gpu->value(), size_t{64} << 20);
  const auto fingerprint_of = [&](TensorId id) {
    return Fingerprint(recording.Buffer(id).data(), recording.Buffer(id).size());
  };
  const gpu_audit::Passes passes =
      PassUploaded(workspace, {recording, {0}, fingerprint_of}, /*in_full=*/false).value();
  ASSERT_EQ(passes.contains(0), on_host.outcome == kPasses);
  if (passes.empty()) return;
  EXPECT_NEAR(passes.at(0)[0].ratio, on_host.ratio, 0.25 * on_host.ratio + 1e-6);
  EXPECT_EQ(passes.at(0)[0].fingerprint, on_host.fingerprint);
}

Assessment Audit(const std::string& nodes, const Values& x, const Values& y,
                 DataType type = DATA_TYPE_F32) {
  Manifest manifest;
  const Program& program = *manifest.mutable_program() = RegionOf(nodes, std::ssize(y), type);
  EXPECT_TRUE(CheckRegion(program, program.operations(0), 1e9).ok());
  *manifest.mutable_plan() = PlaceBuffers(program, {RowMajor({kCount}), RowMajor({std::ssize(y)})});
  *manifest.mutable_plan()->add_implementations()->mutable_formats() =
      FormatsOf(v1::PRECISION_FP32);
  const Recording recording = Recording::Create(manifest).value();
  recording.View(0).Write(x);
  recording.View(1).Write(y);
  Assessment assessment = AuditOperation(recording, 0).front();
  ExpectTheSameOnAGpu(recording, assessment);
  return assessment;
}

Values Drawn() {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  Values values(kCount);
  for (double& value : values) value = normal(random);
  return values;
}

template <typename Function>
Values Each(Values values, const Function& function) {
  for (double& value : values) value = function(static_cast<float>(value));
  return values;
}

float InBf16(float x) { return static_cast<float>(RoundedTo(DATA_TYPE_BF16, x)); }

TEST(Regions, AChainPassesInFp32AndASmallFactorFails) {
  const std::string nodes = Vector("tanh", "0") + Vector("exp", "0") + Vector("/", "1, 2");
  const auto chain = [](float x) { return std::tanh(x) / std::exp(x); };
  const Values x = Drawn();
  EXPECT_EQ(Audit(nodes, x, Each(x, chain)).outcome, kPasses);
  EXPECT_EQ(Audit(nodes, x, Each(x, [&](float each) { return chain(each) * 1.00002; })).outcome,
            kFails);
}

TEST(Regions, AStatedRoundingMayBeMadeOrLeftOutButNoOtherMayBeMade) {
  const std::string square = Vector("*", "1, 1"), rounded = Vector("round", "0", "BF16") + square;
  const Values x = Drawn(), plain = Each(x, [](float each) { return each * each; }),
               narrow = Each(x, [](float each) { return InBf16(each) * InBf16(each); });
  EXPECT_EQ(Audit(rounded, x, plain).outcome, kPasses);
  EXPECT_EQ(Audit(rounded, x, narrow).outcome, kPasses);
  EXPECT_EQ(Audit(rounded, x, Each(plain, [](float each) { return each * 1.01; })).outcome, kFails);
  EXPECT_EQ(Audit(Vector("abs", "0") + square, x, narrow).outcome, kFails);
}

TEST(Regions, ANarrowResultIsRoundedOnce) {
  const Values x = Drawn();
  const auto audit = [&](float factor) {
    const Values y = Each(x, [&](float each) { return InBf16(std::exp(each) * factor); });
    return Audit(Vector("exp", "0"), x, y, DATA_TYPE_BF16).outcome;
  };
  EXPECT_EQ(audit(1), kPasses);
  EXPECT_EQ(audit(1.002F), kFails);
}

TEST(Regions, ASumMayHaveAnyOrderButNotLoseATerm) {
  const std::string nodes = Vector("*", "0, 0") + Node("sum", "operands: 1 shape: 1");
  for (const Values& x : {Drawn(), Values(kCount, 0.1F)}) {
    float forward = 0, backward = 0;
    for (int i = 0; i < kCount; ++i) {
      forward += static_cast<float>(x[i] * x[i]);
      backward += static_cast<float>(x[kCount - 1 - i] * x[kCount - 1 - i]);
    }
    EXPECT_EQ(Audit(nodes, x, {forward}).outcome, kPasses);
    EXPECT_EQ(Audit(nodes, x, {backward}).outcome, kPasses);
    EXPECT_EQ(Audit(nodes, x, {forward * 0.999}).outcome, kFails);
  }
}

TEST(Regions, AFewChoicesMayTipAndManyGiveNoVerdict) {
  const std::string nodes = Vector("round", "0", "BF16") + Number(1) + Vector("<", "2, 1", "I64");
  const auto audit = [&](int near_ties, bool rounds) {
    Values x = Drawn();
    std::fill_n(x.begin(), near_ties, 1.001F);
    const Values y = Each(x, [&](float each) { return (rounds ? InBf16(each) : each) > 1; });
    return Audit(nodes, x, y, DATA_TYPE_BOOL);
  };
  EXPECT_EQ(audit(100, true).outcome, kPasses);
  EXPECT_EQ(audit(kCount, false).outcome, kPasses);
  EXPECT_THAT(audit(kCount, true).unchecked_reason, HasSubstr("tip"));
  const Values x = Drawn();
  EXPECT_EQ(Audit(nodes, x, Each(x, [](float each) { return each > 1.1; }), DATA_TYPE_BOOL).outcome,
            kFails);
}

TEST(Regions, AMaskExcusesNoOtherElement) {
  const std::string nodes =
      Node("largest", "operands: 0 shape: 1") + Vector("-", "0, 1") + Vector("exp", "2");
  Values x = Drawn();
  x[0] = -INFINITY;
  x[1] = std::numeric_limits<float>::lowest();
  const auto top = static_cast<float>(std::ranges::max(x));
  Values y = Each(x, [&](float each) { return std::exp(each - top); });
  EXPECT_EQ(Audit(nodes, x, y).outcome, kPasses);
  y[2] *= 1.0001;
  EXPECT_EQ(Audit(nodes, x, y).wrong_elements, 1);
  y[0] = 1e-6;
  EXPECT_EQ(Audit(nodes, x, y).wrong_elements, 2);
  y[0] = NAN;
  EXPECT_EQ(Audit(nodes, x, y).outcome, v1::AUDIT_OUTCOME_NON_FINITE);
}

TEST(Regions, AScaledMaskOfInfinitiesLeavesASumChecked) {
  const std::string nodes = Number(0.125) + Vector("*", "0, 1") + Vector("/", "2, 1") +
                            Vector("+", "3, 1") + Vector("exp", "4") +
                            Node("sum", "operands: 5 shape: 1");
  Values x = Drawn();
  x[0] = -INFINITY;
  double sum = 0;
  for (const double value : x) sum += std::exp(value + 0.125);
  const Assessment healthy = Audit(nodes, x, {sum});
  EXPECT_EQ(healthy.outcome, kPasses);
  EXPECT_EQ(healthy.unchecked_reason, "");
  EXPECT_EQ(Audit(nodes, x, {sum * 1.001}).outcome, kFails);
}

TEST(Regions, AKernelRoundsAsTheTableOfFormatsDoes) {
  std::mt19937 random(1);
  for (const DataType type : {DATA_TYPE_F32, DATA_TYPE_BF16, DATA_TYPE_F16}) {
    const region::Format format(type);
    // Each 16-bit prefix, as a tie of either narrow format and at random; and then between floats.
    for (uint32_t prefix = 0; prefix < 1U << 16; ++prefix) {
      for (const uint32_t rest :
           {0U, 0x1000U, 0x8000U, static_cast<uint32_t>(random() & 0xffffU)}) {
        const double single = std::bit_cast<float>(prefix << 16 | rest);
        if (std::isnan(single)) continue;
        for (const double value : {single, single * (1 + 0x1p-30), single * 1.5})
          ASSERT_EQ(format.Rounded(value), RoundedTo(type, value)) << value;
      }
    }
  }
}

TEST(Regions, OneThatCannotBeWorkedOutIsRefused) {
  const std::string whole = absl::StrCat(" shape: ", kCount);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Vector("cbrt", "0"), "unknown word"},
      {Vector("+", "0"), "number of operands"},
      {Vector("exp", "1"), "not before it"},
      {Node("input", "number: 1" + whole), "names no input"},
      {Node("input", "number: nan" + whole), "names no input"},
      {Node("view", "operands: 0 offset: 1 strides: 1" + whole), "does not fit"},
      {Node("view", "operands: 0 strides: -1" + whole), "does not fit"},
      {Node("place", "operands: [0, 0] strides: 2" + whole), "does not fit"},
      {Node("exp", "operands: 0 shape: [2, 4096]"), "does not fit"},
      {Node("number", "shape: 0"), "empty"},
      {Node("number", "shape: [4000000000, 4000000000]"), "too large"},
      {Number(1), "size of each output"},
  };
  for (const auto& [nodes, cause] : cases) {
    const Program program = RegionOf(nodes, kCount, DATA_TYPE_F32);
    EXPECT_THAT(std::string(CheckRegion(program, program.operations(0), 1e9).message()),
                HasSubstr(cause));
  }
}

}  // namespace
}  // namespace zooparity::audit
