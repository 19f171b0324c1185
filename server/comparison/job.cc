#include "server/comparison/job.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/faults/fault_request.h"
#include "models/graph/compile.h"
#include "models/inputs/batches.h"
#include "models/zoo/zoo.h"
#include "proto/status_macros.h"
#include "server/comparison/memory.h"
#include "server/comparison/request.h"

namespace zooparity {
namespace {

// A larger batch goes round them again, with other crops.
constexpr int64_t kMostGeneratedRecords = 256;
// Audits and divergences: about 250 MB of report.
constexpr int64_t kMostReportEntries = 2'000'000;

// Gluon's default: weights uniform in +-0.07, and biases of zero.
void InitializeAsMxnet(Graph& graph) {
  for (Node& node : graph.nodes) {
    for (Parameter& parameter : node.parameters) {
      if (parameter.name == "weight") parameter.initializer = {Initializer::Kind::kUniform, 0.07};
      if (parameter.name == "bias") parameter.initializer = {Initializer::Kind::kConstant, 0};
    }
  }
}

Sampling SamplingOf(const v1::Comparison& request) {
  if (request.preset() == kMxnetPreset) return Sampling::kMxnetTest;
  return request.mode() == v1::MODE_TRAINING ? Sampling::kTraining : Sampling::kInference;
}

// Each step has a file of its own, so that a batch does not depend on how many steps follow it.
absl::Status FillGeneratedBatch(BatchOptions options, int step, std::span<float> images,
                                std::span<int32_t> labels) {
  constexpr uint64_t kOddStride = 0x9e3779b97f4a7c15;
  options.seed += kOddStride * step;
  ASSIGN_OR_RETURN(std::unique_ptr<Dataset> dataset,
                   Dataset::Generate(options.seed, std::min(options.batch, kMostGeneratedRecords),
                                     options.image_size, options.classes));
  return BatchSource(std::move(dataset), options).Fill(0, images, labels);
}

absl::StatusOr<Job::FillBatch> OpenBatches(const v1::Comparison& request) {
  const BatchOptions options{request.seed(), request.batch(), request.image_size(),
                             request.classes(), SamplingOf(request)};
  if (request.data().empty()) return std::bind_front(FillGeneratedBatch, options);
  ASSIGN_OR_RETURN(std::unique_ptr<Dataset> dataset, Dataset::Open(request.data()));
  const auto source = std::make_shared<BatchSource>(std::move(dataset), options);
  RETURN_IF_ERROR(source->Check(request.steps()));
  return std::bind_front(&BatchSource::Fill, source);
}

absl::Status CheckReportSize(const Job& job) {
  const int64_t computed =
      std::ranges::count(job.sides[0].program.tensors(), ORIGIN_COMPUTED, &Tensor::origin);
  const int64_t most_steps = kMostReportEntries / (computed * (2 * std::ssize(job.sides) - 1));
  if (job.request.steps() <= most_steps) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("--steps can be at most ", most_steps,
                                                 " for this model and these sides: a report holds ",
                                                 kMostReportEntries, " audits and divergences"));
}

}  // namespace

absl::StatusOr<Job> PlanJobForGraph(const v1::Comparison& request, Graph graph, Catalog& catalog) {
  Job job{request, std::move(graph)};
  const StepOptions options{request.mode(), request.lr(), request.momentum(),
                            request.weight_decay()};
  for (const std::string& text : request.backends()) {
    Job::Side& side = job.sides.emplace_back();
    ASSIGN_OR_RETURN(side.spec, catalog.ParseSide(text));
    ASSIGN_OR_RETURN(side.program, CompileStep(job.graph, options, side.spec.type));
  }
  for (const std::string& text : request.inject()) {
    ASSIGN_OR_RETURN(
        const PlantedFault planted,
        ParseFault(text, job.sides[0].program, request.backends_size(), request.steps()));
    job.sides[planted.side].faults.push_back(planted.fault);
  }
  RETURN_IF_ERROR(CheckCouldFit(job));
  RETURN_IF_ERROR(CheckReportSize(job));
  return job;
}

absl::StatusOr<Job> PlanJob(const v1::Comparison& request, Catalog& catalog) {
  const v1::Comparison full = WithDefaults(request);
  RETURN_IF_ERROR(CheckRanges(full));
  ASSIGN_OR_RETURN(const ZooModel* model, FindZooModel(full.model()));
  ASSIGN_OR_RETURN(Graph graph, model->Build({full.batch(), full.image_size(), full.classes()}));
  if (full.preset() == kMxnetPreset) InitializeAsMxnet(graph);
  ASSIGN_OR_RETURN(Job job, PlanJobForGraph(full, std::move(graph), catalog));
  ASSIGN_OR_RETURN(job.fill_batch, OpenBatches(full));
  return job;
}

}  // namespace zooparity
