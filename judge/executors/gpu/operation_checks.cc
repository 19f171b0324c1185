#include "judge/executors/gpu/operation_checks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/base/status_macros.h"
#include "judge/executors/cpu/audit.h"
#include "judge/rules/windows.h"

namespace zooparity::gpu_audit {
namespace {

constexpr int kDigestLane = OPCODE_UNSPECIFIED;

struct Test {
  enum Kind { kRule, kPoolingRule, kPoolingScreen, kBands };
  static constexpr int kOutput = -1;

  Checks (*plan)(Chain, const Evidence&);
  Kind kind = kRule;
  // Which inputs have the shapes that its windows slide over, and that they give.
  int x = 0, y = kOutput;
};

const Test* TestOf(Opcode opcode) {
  constexpr Test kForward = {Convolution, Test::kBands},
                 kBackwardData = {ConvolutionBackwardData, Test::kBands, Test::kOutput, 0},
                 kBackwardWeights = {ConvolutionBackwardWeights, Test::kBands, 0, 1};
  static const auto* const tests = new std::map<Opcode, Test>{
      {RELU, {Relu}},
      {RELU_BACKWARD, {ReluBackward}},
      {WEIGHTED_SUM, {WeightedSum}},
      {CONCAT, {CopyOfChannels}},
      {SLICE, {CopyOfChannels}},
      {BATCH_NORM_TRAINING, {BatchNormTraining}},
      {BATCH_NORM_INFERENCE, {BatchNormInference}},
      {BATCH_NORM_BACKWARD, {BatchNormBackward}},
      {MAX_POOL, {MaxPool, Test::kPoolingRule}},
      {MAX_POOL_BACKWARD, {MaxPoolBackward, Test::kPoolingScreen, Test::kOutput, 2}},
      {AVERAGE_POOL, {AveragePool, Test::kPoolingRule}},
      {AVERAGE_POOL_BACKWARD, {AveragePoolBackward, Test::kPoolingRule, Test::kOutput, 2}},
      {CONVOLUTION, kForward},
      {DENSE, kForward},
      {CONVOLUTION_BACKWARD_DATA, kBackwardData},
      {DENSE_BACKWARD_DATA, kBackwardData},
      {CONVOLUTION_BACKWARD_WEIGHTS, kBackwardWeights},
      {DENSE_BACKWARD_WEIGHTS, kBackwardWeights}};
  const auto found = tests->find(opcode);
  return found == tests->end() ? nullptr : &found->second;
}

Windows::Axis AxisOf(const Slide& slide, int x_length, int y_length) {
  return {static_cast<int>(slide.size),
          static_cast<int>(slide.stride),
          static_cast<int>(slide.padding),
          static_cast<int>(slide.dilation),
          x_length,
          y_length};
}

void AddWindows(const Operation& operation, const Test& test, Evidence& evidence) {
  const auto operand = [&](int input) {
    return input == Test::kOutput ? evidence.outputs[0] : evidence.inputs[input];
  };
  const Table x = operand(test.x), y = operand(test.y);
  const auto [rows, columns] = Slides::Of(operation);
  evidence.windows = {AxisOf(rows, x.h, y.h), AxisOf(columns, x.w, y.w)};
  if (test.kind == Test::kBands) return;
  evidence.overlap = audit::Overlap(operation);
  evidence.divisors = audit::DivisorsOf(
      operation, audit::WindowsOf(operation, Nchw({1, 1, x.h, x.w}), Nchw({1, 1, y.h, y.w})));
}

// Nothing unless each operand has a table.
std::optional<Evidence> EvidenceOf(const RecordingCopy& copy, int index, const Test& test) {
  const Operation& operation = copy.recording().program().operations(index);
  const Implementation& implementation = copy.recording().plan().implementations(index);
  const auto& attributes = operation.attributes();
  Evidence evidence{
      .rounding = Rounding::Of(implementation.formats(), implementation.algorithm()),
      .coefficients = {attributes.coefficients().begin(), attributes.coefficients().end()},
      .epsilon = attributes.epsilon(),
      .first_channel = static_cast<int>(attributes.first_channel())};
  for (const auto& [ids, tables] : {std::pair(&operation.inputs(), &evidence.inputs),
                                    {&operation.outputs(), &evidence.outputs}}) {
    for (const TensorId id : *ids) {
      if (tables->emplace_back(copy.table(id)).values == nullptr) return std::nullopt;
    }
  }
  if (test.kind != Test::kRule) AddWindows(operation, test, evidence);
  return evidence;
}

audit::Tally TallyOf(const Totals& totals) {
  return {.error = std::sqrt(totals.squared_errors),
          .exact = std::sqrt(totals.squared_exacts),
          .bound = std::sqrt(totals.squared_bounds),
          .plane_bound = std::sqrt(totals.largest_plane),
          .largest_exact = totals.largest_exact,
          .largest_bound = totals.largest_bound,
          .worst_share = totals.worst_share};
}

audit::BandTally BandTallyOf(const Check& check) {
  const audit::Tally tally = TallyOf(*check.totals);
  return {.error = tally.error,
          .exact = tally.exact,
          .bound = tally.bound,
          .largest_error = check.totals->largest_error,
          .largest_bound = tally.largest_bound,
          .worst_share = tally.worst_share,
          .count = check.count,
          .norm = std::sqrt(check.bands->squares)};
}

}  // namespace

OperationChecks::OperationChecks(Workspace& workspace, const RecordingCopy& copy, bool in_full)
    : copy_(copy), schedule_(workspace) {
  for (int index = 0; index < copy.recording().program().operations_size(); ++index)
    Plan(index, in_full);
  schedule_.Seal();
}

void OperationChecks::Plan(int index, bool in_full) {
  const Opcode opcode = copy_.recording().program().operations(index).opcode();
  const Test* const test = TestOf(opcode);
  if (test == nullptr) return;
  if (in_full && (test->kind == Test::kPoolingScreen || test->kind == Test::kBands)) return;
  const std::optional<Evidence> evidence = EvidenceOf(copy_, index, *test);
  if (!evidence) return;
  Planned planned{index, evidence->rounding};
  if (test->kind == Test::kBands && !audit::IsWorthScreening(planned.convolution.emplace(
                                        audit::EvidenceOf(copy_.recording(), index))))
    return;
  // The chains of one opcode have the same kernels at the same stages.
  planned.checks = test->plan(Chain(schedule_, opcode), *evidence);
  for (const Table& output : evidence->outputs)
    planned.digests.push_back(DigestOf(Chain(schedule_, kDigestLane), output));
  planned_.push_back(std::move(planned));
}

audit::Screening OperationChecks::Conclude(const Planned& operation) {
  std::vector<audit::Assessment> passes;
  for (const Check& check : operation.checks) {
    std::optional<audit::Assessment> pass =
        operation.convolution && check.bands != nullptr
            ? audit::PassByBands(*operation.convolution, BandTallyOf(check), check.limits)
            : audit::PassOf(TallyOf(*check.totals), check.count, check.limits, operation.rounding);
    if (!pass) return std::nullopt;
    pass->output = check.output;
    pass->fingerprint = operation.digests[check.output]->sum;
    pass->on_gpu = true;
    passes.push_back(*std::move(pass));
  }
  return passes;
}

absl::StatusOr<std::map<int, std::vector<audit::Assessment>>> OperationChecks::Run() const {
  RETURN_IF_ERROR(schedule_.Run());
  std::map<int, std::vector<audit::Assessment>> passes;
  for (const Planned& operation : planned_) {
    if (audit::Screening passed = Conclude(operation)) passes[operation.index] = *std::move(passed);
  }
  return passes;
}

}  // namespace zooparity::gpu_audit
