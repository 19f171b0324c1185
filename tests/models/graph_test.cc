#include <cmath>
#include <set>

#include "models/graph/compile.h"
#include "models/zoo/zoo.h"
#include "tests/support/graph_runs.h"
#include "tests/support/random_graph.h"
#include "tests/support/reference_run.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::Each;

// The slope of the loss along one weight. The inputs are fp32, so the two points are those that
// fp32 has; everything after them is fp64.
double NumericalSlope(ReferenceRun& run, const TensorView& weights, size_t index) {
  const Values original = weights.Read();
  std::array<double, 2> points{}, losses{};
  for (const int side : {0, 1}) {
    Values moved = original;
    moved[index] += side == 0 ? -1e-6 : 1e-6;
    weights.Write(moved);
    points[side] = weights.Read()[index];
    EXPECT_EQ(run.Step(0), absl::OkStatus());
    losses[side] = run.Loss();
  }
  weights.Write(original);
  return (losses[1] - losses[0]) / (points[1] - points[0]);
}

// What SGD read, which is the second term of the momentum's update.
Values GradientOf(const ReferenceRun& run, TensorKey updated) {
  std::get<2>(updated) += "_momentum";
  const Program& program = run.recording().program();
  const TensorId momentum = run.recording().Find(updated).value();
  const auto update =
      std::ranges::find(program.operations(), momentum,
                        [](const Operation& operation) { return operation.outputs(0); });
  return run.recording().View(update->inputs(1)).Read();
}

void ExpectGradientsMatchFiniteDifferences(const Graph& graph) {
  ASSERT_OK_AND_ASSIGN(Job job, TestJob(graph, TestRequest({"reference", "reference"})));
  ASSERT_OK_AND_ASSIGN(const auto run, ReferenceRun::Start(std::move(job)));
  double steepest = 0;
  for (const Node& node : graph.nodes) {
    for (const Parameter& parameter : node.parameters) {
      if (!parameter.trainable) continue;
      ASSERT_OK(run->Step(0));
      const Values gradient = GradientOf(*run, {node.name, v1::PHASE_UPDATE, parameter.name});
      const TensorView weights = run->inputs().View(
          run->inputs().Find({node.name, v1::PHASE_UNSPECIFIED, parameter.name}).value());
      for (const size_t index : {size_t{0}, gradient.size() / 3, gradient.size() - 1}) {
        EXPECT_NEAR(gradient[index], NumericalSlope(*run, weights, index),
                    1e-7 + 1e-5 * std::abs(gradient[index]))
            << node.name << " " << parameter.name << " " << index;
        steepest = std::max(steepest, std::abs(gradient[index]));
      }
    }
  }
  EXPECT_GT(steepest, 0.01);
}

TEST(FiniteDifferences, EveryKindOfNode) {
  ExpectGradientsMatchFiniteDifferences(GraphOfEveryKind());
  ExpectGradientsMatchFiniteDifferences(GraphOfOtherKinds());
  ExpectGradientsMatchFiniteDifferences(GraphOfTransformerKinds());
}

TEST(FiniteDifferences, RandomGraphs) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    ExpectGradientsMatchFiniteDifferences(RandomGraph(seed));
  }
}

TEST(FiniteDifferences, ResNets) {
  for (const int version : {1, 2}) {
    for (const bool bottleneck : {false, true}) {
      ASSERT_OK_AND_ASSIGN(const Graph graph,
                           Build(ResNet{version, bottleneck, {2, 1}, 2}, {3, 19, 4}));
      ExpectGradientsMatchFiniteDifferences(graph);
    }
  }
}

TEST(FiniteDifferences, DenseNet) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, Build(DenseNet{{2, 2}, 3, 1}, {2, 53, 4}));
  ExpectGradientsMatchFiniteDifferences(graph);
}

TEST(FiniteDifferences, Transformers) {
  for (const absl::StatusOr<Graph>& graph :
       {Build(ViT{4, 2, 8, 2}, {2, 8, 4}), Build(Swin{{2, 1}, 32}, {1, 36, 4})}) {
    ASSERT_OK(graph);
    ExpectGradientsMatchFiniteDifferences(*graph);
  }
}

TEST(Program, WritesEachTensorOnceAndBeforeItIsRead) {
  for (const ZooModel& model : Zoo()) {
    ASSERT_OK_AND_ASSIGN(const Graph graph, model.Build({}));
    ASSERT_OK_AND_ASSIGN(const Program program,
                         CompileStep(graph, {.momentum = 0.9}, DATA_TYPE_F32));
    std::set<TensorKey> keys;
    std::vector<int> writes;
    for (const Tensor& tensor : program.tensors()) {
      ASSERT_TRUE(keys.insert(KeyOf(tensor)).second) << tensor.DebugString();
      writes.push_back(tensor.origin() == ORIGIN_COMPUTED ? 0 : 1);
    }
    for (const Operation& operation : program.operations()) {
      for (const TensorId input : operation.inputs())
        ASSERT_EQ(writes[input], 1) << operation.DebugString();
      for (const TensorId output : operation.outputs()) ++writes[output];
    }
    EXPECT_THAT(writes, Each(1)) << model.name;
  }
}

TEST(Program, InferenceIsForwardOnlyAndCarriesNothing) {
  ASSERT_OK_AND_ASSIGN(
      const Program program,
      CompileStep(GraphOfEveryKind(), {.mode = v1::MODE_INFERENCE}, DATA_TYPE_F32));
  for (const Operation& operation : program.operations()) {
    EXPECT_EQ(PhaseOf(program, operation), v1::PHASE_FORWARD);
    EXPECT_NE(operation.opcode(), BATCH_NORM_TRAINING);
  }
  EXPECT_EQ(program.carries_size(), 0);
}

TEST(Program, ComputesNoGradientThatNothingLearnsFrom) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, Build(ResNet{2, false, {1}, 2}, {2, 16, 3}));
  ASSERT_OK_AND_ASSIGN(const Program program, CompileStep(graph, {}, DATA_TYPE_F32));
  std::vector<std::string> updated;
  for (const Tensor& tensor : program.tensors()) {
    if (tensor.layer() == "stem.conv") {
      EXPECT_NE(tensor.phase(), v1::PHASE_BACKWARD_DATA);
    }
    if (tensor.layer() == "stem.input_bn" && tensor.phase() > v1::PHASE_FORWARD)
      updated.push_back(tensor.name());
  }
  EXPECT_THAT(updated, testing::ElementsAre("running_mean", "running_variance"));
}

absl::Status ErrorOf(const std::function<void(GraphBuilder&)>& build) {
  GraphBuilder builder({2, 3, 8, 8});
  build(builder);
  return std::move(builder).Finish().status();
}

TEST(GraphBuilder, NamesTheFirstLayerThatIsWrong) {
  EXPECT_THAT(ErrorOf([](GraphBuilder& graph) {
                graph.Relu("later", graph.MaxPool("pool", 0, Slides::Square({.size = 9})));
              }),
              IsRefusedWith("layer pool has a window of 9x9 but gets a map of 8x8"));
  EXPECT_THAT(ErrorOf([](GraphBuilder& graph) {
                graph.Add("add", {0, graph.Convolution("conv", 0, {4})});
              }),
              IsRefusedWith("layer add adds 2x4x8x8 to 2x3x8x8"));
  EXPECT_THAT(ErrorOf([](GraphBuilder& graph) {
                graph.Concat("join", {0, graph.MaxPool("pool", 0, Padded(3, 2))});
              }),
              IsRefusedWith("layer join joins"));
  EXPECT_THAT(ErrorOf([](GraphBuilder& graph) { graph.Relu("relu", graph.Relu("relu", 0)); }),
              IsRefusedWith("layer relu is defined twice"));
  EXPECT_THAT(ErrorOf([](GraphBuilder& graph) { graph.Dense("dense", 0, 2); }),
              IsRefusedWith("needs a flattened input"));
  EXPECT_THAT(ErrorOf([](GraphBuilder& graph) { graph.Relu("relu", 0); }),
              IsRefusedWith("no matrix of logits"));
}

}  // namespace
}  // namespace zooparity
