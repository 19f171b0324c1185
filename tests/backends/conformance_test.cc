// Every operation, in every phase, on every backend and layout. Each case is a small graph that
// must pass the audit and agree with the reference. The reference is a side too, which tests the
// audit's own arithmetic against it at fp64's bounds.

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/program/excerpt.h"
#include "core/program/sizes.h"
#include "models/zoo/stem.h"
#include "tests/support/graph_runs.h"
#include "tests/support/narrow_sums.h"
#include "tests/support/random_graph.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using Body = std::function<NodeId(GraphBuilder&, NodeId)>;

// Every result must have been judged, too.
bool HasOnlyKnownNarrowSums(const v1::Report& report) {
  return FailsByKnownNarrowSumsAlone(report) &&
         std::ranges::all_of(report.audits(), [](const v1::Audit& audit) {
           return audit.outcome() == v1::AUDIT_OUTCOME_WITHIN_BOUND ||
                  audit.outcome() == v1::AUDIT_OUTCOME_BEYOND_BOUND;
         });
}

class Conformance : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (const absl::Status status = CheckCanRun(GetParam()); !status.ok()) GTEST_SKIP() << status;
  }

  static bool Has(const char* setting) { return absl::StrContains(GetParam(), setting); }
  static bool IsNarrow() { return Has("tf32") || Has("dtype="); }

  static void Check(const Shape& input, const Body& body) {
    const Graph graph = Around(input, body);
    for (const v1::Mode mode : {v1::MODE_TRAINING, v1::MODE_INFERENCE}) {
      SCOPED_TRACE(absl::StrCat(ShapeName(input), " to ", ShapeName(graph.nodes.rbegin()[2].shape),
                                " in ", Name(mode)));
      v1::Comparison request = TestRequest({"reference", GetParam()});
      request.set_mode(mode);
      ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(graph, request));
      ASSERT_TRUE(report.verdict() == v1::VERDICT_PASS || HasOnlyKnownNarrowSums(report))
          << report.reason()
          << (report.findings().empty() ? "" : "\n" + report.findings(0).DebugString());
      EXPECT_TRUE(ObservesKnownNarrowSumsAlone(report));
      ExpectCloseToReference(report);
    }
  }

  static bool HasNarrowPooling() {
    return Has("onednn:dtype=") || (Has("cudnn:dtype=") && Has("nchw"));
  }

  // cuDNN's backend declines them, and oneDNN's 16-bit kernels for them are not yet covered.
  static bool HasTransformerKinds() { return !Has("cudnn") && !Has("onednn:dtype="); }
  static bool HasGroupNorm() { return HasTransformerKinds() && !Has("library="); }

  // For channels that are no multiple of 8, cuDNN chooses an engine that rounds before the bias.
  static Graph HealthyFusions() {
    return Has("cudnn:dtype=") && !Has("nchw") ? GraphOfFusions(8) : GraphOfFusions();
  }

  // A check of the audit from outside: it could be wrong in the same way as a backend.
  static void ExpectCloseToReference(const v1::Report& report) {
    ASSERT_FALSE(report.divergences().empty());
    for (const v1::Divergence& divergence : report.divergences()) {
      if (divergence.step() > 0 || divergence.noise()) continue;
      // Fewer bits flip enough ReLUs and maxima to part the gradients.
      if (IsNarrow() && divergence.phase() != v1::PHASE_FORWARD) continue;
      EXPECT_LT(divergence.relative_l2(), Has("=bf16") ? 8e-2
                                          : IsNarrow() ? 1e-2
                                                       : 1e-4)
          << divergence.DebugString();
    }
  }

  static void ExpectEveryScaledResultPlaced(const Graph& graph);
  static void ExpectEveryOperationReplays(const Graph& graph);

  static void CheckConvolution(const Shape& input,
                               const GraphBuilder::ConvolutionOptions& options) {
    Check(input,
          [&](GraphBuilder& graph, NodeId x) { return graph.Convolution("conv", x, options); });
  }
};

TEST_P(Conformance, Convolution) {
  CheckConvolution({2, 16, 8, 8}, {32, Padded(3)});
  CheckConvolution({4, 64, 14, 14}, {64, Padded(3)});
  CheckConvolution({3, 48, 7, 7}, {80, Padded(1), true});
  CheckConvolution({2, 32, 9, 9}, {16, Padded(1, 2)});
  CheckConvolution({2, 3, 23, 23}, {16, Padded(7, 2)});
}

TEST_P(Conformance, ConvolutionOfOddShapes) {
  CheckConvolution({1, 1, 1, 1}, {1, Padded(1), true});
  CheckConvolution({1, 17, 1, 1}, {19, Padded(3)});
  CheckConvolution({3, 5, 11, 7}, {13, Padded(3, 2), true});
  CheckConvolution({2, 7, 10, 13}, {9, {{1, 1, 0}, {5, 2, 2}}});
  // The stride is above the window, and the last rows and columns are never read.
  CheckConvolution({5, 18, 12, 10}, {3, Slides::Square({2, 3, 0}), true});
  CheckConvolution({2, 6, 5, 5}, {10, Slides::Square({5, 1, 0})});
}

TEST_P(Conformance, GroupedAndDepthwiseConvolution) {
  const auto grouped = [](int64_t channels, const Slides& window, int64_t groups) {
    return GraphBuilder::ConvolutionOptions{channels, window, channels % 3 == 0,
                                            GraphBuilder::Fan::kIn, groups};
  };
  CheckConvolution({2, 32, 9, 9}, grouped(64, Padded(3), 2));
  CheckConvolution({3, 15, 7, 6}, grouped(9, Padded(3, 2), 3));
  CheckConvolution({2, 64, 8, 8}, grouped(64, Padded(1), 16));
  CheckConvolution({2, 48, 12, 12}, grouped(48, Padded(3), 48));
  CheckConvolution({3, 19, 11, 9}, grouped(19, Padded(5, 2), 19));
  CheckConvolution({2, 5, 6, 6}, grouped(10, Padded(3), 5));
}

TEST_P(Conformance, DilatedAndUnevenlyPaddedConvolution) {
  CheckConvolution({2, 16, 12, 12}, {32, Slides::Square({3, 1, 2, 2})});
  CheckConvolution({2, 5, 13, 9}, {7, {{3, 2, 1, 3}, {2, 1, 0, 2}}, true});
  CheckConvolution({2, 16, 10, 10}, {16, Slides::Square({3, 2, 0, 1, 1})});
  CheckConvolution({3, 6, 7, 8}, {9, {{4, 1, 2, 1, -2}, {3, 1, 1, 1, 2}}, true});
  CheckConvolution({2, 8, 9, 9},
                   {8, Slides::Square({3, 1, 4, 4, -1}), false, GraphBuilder::Fan::kIn, 8});
}

// As the placeholders of a model that was published without its weights.
TEST_P(Conformance, ConvolutionWithEqualWeights) {
  Graph graph = Around({2, 256, 7, 7}, [](GraphBuilder& builder, NodeId x) {
    x = builder.Relu("relu",
                     builder.BatchNorm("norm", builder.Convolution("conv", x, {256, Padded(3)})));
    return builder.BatchNorm("again", builder.Convolution("wide", x, {1024, Padded(1)}));
  });
  for (Node& node : graph.nodes) {
    for (Parameter& parameter : node.parameters) parameter.initializer = {.value = 0.02};
  }
  v1::Comparison request = TestRequest({"reference", GetParam()});

  ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(graph, request));
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
}

TEST_P(Conformance, Activations) {
  const std::vector<std::tuple<Activation::Function, double, double>> functions = {
      {Activation::CLIP, 0, 6},
      {Activation::CLIP, -0.7, 1.3},
      {Activation::LEAKY_RELU, 0.01, 0},
      {Activation::SIGMOID, 0, 0},
      {Activation::TANH, 0, 0},
      {Activation::SILU, 0, 0},
      {Activation::GELU, 0, 0},
      {Activation::GELU_TANH, 0, 0},
      {Activation::HARD_SIGMOID, 0.2, 0.5},
      {Activation::HARD_SWISH, 0, 0}};
  // From where all are nearly linear to where all are saturated.
  for (const double scale : {1e-3, 3.0, 40.0}) {
    Check({3, 19, 9, 7}, [&](GraphBuilder& graph, NodeId input) {
      const NodeId x = graph.Add("scale", {input}, {scale});
      std::vector<NodeId> all;
      all.reserve(functions.size());
      for (const auto& [function, alpha, beta] : functions)
        all.push_back(graph.Activate(absl::StrCat("f", all.size()), x, function, alpha, beta));
      return graph.Add("shrink", {graph.Concat("concat", all)}, {1 / (1 + scale)});
    });
  }
}

TEST_P(Conformance, Broadcasts) {
  for (const Shape& part : {Shape{1, 17, 1, 1},
                            {3, 17, 1, 1},
                            {3, 1, 5, 7},
                            {1, 1, 1, 1},
                            {1, 17, 5, 1},
                            {3, 17, 5, 7}}) {
    Check({3, 17, 5, 7}, [&](GraphBuilder& graph, NodeId x) {
      const Parameter value{.shape = part, .initializer = {Initializer::Kind::kNormal, 1}};
      const NodeId product = graph.Multiply("multiply", x, graph.Constant("factor", value));
      return graph.BroadcastAdd("add", product, graph.Constant("term", value));
    });
  }
}

TEST_P(Conformance, Softmax) {
  for (const Shape& shape : {Shape{3, 17, 5, 7}, {2, 32, 4, 4}, {5, 300, 1, 1}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) {
      return graph.Concat(
          "concat", {graph.Softmax("softmax", x), graph.Softmax("log", x, /*logarithm=*/true)});
    });
  }
}

TEST_P(Conformance, Lrn) {
  const std::vector<std::pair<Shape, GraphBuilder::LrnOptions>> cases = {
      {{2, 32, 6, 6}, {5, 1e-4, 0.75, 2}},
      {{2, 48, 7, 7}, {5, 2, 0.75, 1}},
      {{3, 7, 5, 3}, {3, 0.8, 0.6, 0.5}},
      {{2, 3, 4, 4}, {9, 1, 1, 1}}};
  for (const auto& [shape, options] : cases) {
    Check(shape, [options = options](GraphBuilder& graph, NodeId x) {
      return graph.Normalize("lrn", x, options);
    });
  }
}

TEST_P(Conformance, MatrixProductAndTranspose) {
  for (const Shape& shape : {Shape{1, 1, 1, 1}, {3, 17, 5, 7}, {2, 64, 16, 16}}) {
    Check(shape, [&](GraphBuilder& graph, NodeId x) {
      const int64_t pixels = shape[2] * shape[3];
      const NodeId rows = graph.Reshape("rows", x, {shape[0], shape[1], pixels});
      const NodeId columns = graph.Reshape("columns", graph.Transpose("transpose", x, {0, 3, 2, 1}),
                                           {shape[0], pixels, shape[1]});
      return graph.Add("shrink", {graph.MatrixProduct("product", rows, columns)},
                       {1 / static_cast<double>(pixels)});
    });
  }
}

TEST_P(Conformance, PadAndResize) {
  const auto resize = [](int64_t from, int64_t to) {
    AxisMap map(to);
    for (int64_t i = 0; i < to; ++i)
      map[i] = Interpolating(
          (static_cast<double>(i) + 0.5) * static_cast<double>(from) / static_cast<double>(to) -
              0.5,
          from);
    return map;
  };
  const std::vector<std::vector<AxisMap>> cases = {
      {{},
       Picking(Padding(17, 2, 1, Border::kZero)),
       Picking(Padding(3, 4, 1, Border::kReflect)),
       Picking(Padding(4, -1, 2, Border::kEdge))},
      {{}, {}, Picking({0, 0, 1, 1, 2, 2}), Picking({0, 0, 1, 1, 2, 2, 3, 3})},
      {{}, {}, resize(3, 12), resize(4, 8)},
      {{}, {}, resize(3, 10), resize(4, 3)}};
  for (const std::vector<AxisMap>& maps : cases) {
    Check({2, 17, 3, 4}, [&](GraphBuilder& graph, NodeId x) {
      return graph.Resample("resample", x, maps, "resize");
    });
  }
}

TEST_P(Conformance, IrregularPooling) {
  const std::vector<std::pair<Shape, Slides>> cases = {
      {{2, 16, 12, 12}, Slides::Square({3, 2, 0, 1, 0, true})},
      {{2, 5, 8, 10}, Slides::Square({3, 2, 1, 1, 0, true})},
      // The window that would start in the end padding is dropped.
      {{2, 9, 5, 5}, Slides::Square({2, 2, 1, 1, 0, true})},
      {{3, 17, 8, 7}, {{3, 2, 0, 1, 1}, {2, 1, 1, 1, -1}}},
      {{2, 4, 9, 8}, {{3, 1, 2, 1, -2}, {4, 3, 1, 1, 2, true}}},
      // No window reaches the end of the padding.
      {{2, 3, 7, 7}, Slides::Square({2, 2, 0, 1, 2})},
      {{2, 8, 11, 9}, {{2, 1, 1, 2}, {3, 2, 1, 3, 0, true}}}};
  for (const auto& [shape, window] : cases) {
    Check(shape, [window = window](GraphBuilder& graph, NodeId x) {
      return graph.Concat("concat",
                          {graph.MaxPool("max", x, window), graph.AveragePool("whole", x, window),
                           graph.AveragePool("inside", x, window, /*exclude_padding=*/true)});
    });
  }
}

TEST_P(Conformance, Dense) {
  for (const auto& [batch, in, out] :
       {std::tuple(1, 1, 1), {1, 33, 17}, {7, 5, 129}, {16, 512, 64}}) {
    Check({batch, in, 1, 1}, [out = out](GraphBuilder& graph, NodeId x) {
      return graph.Dense("dense", graph.Flatten("rows", x), out, /*bias=*/out % 2 == 1);
    });
  }
}

TEST_P(Conformance, BatchNorm) {
  for (const Shape& shape : {Shape{1, 3, 3, 3}, {9, 1, 1, 1}, {3, 17, 5, 7}, {4, 32, 20, 20}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) { return graph.BatchNorm("norm", x); });
  }
  Check({8, 5, 2, 1}, [](GraphBuilder& graph, NodeId x) {
    return graph.BatchNorm("norm", graph.Flatten("rows", x), /*trainable=*/false);
  });
}

TEST_P(Conformance, LayerNorm) {
  if (!HasTransformerKinds()) GTEST_SKIP() << "not covered on this side";
  for (const Shape& shape : {Shape{1, 3, 1, 1}, {3, 17, 5, 7}, {2, 5, 1, 1}, {70, 48, 4, 4}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) {
      return graph.LayerNorm("norm", graph.Flatten("rows", x), 1e-5);
    });
  }
}

TEST_P(Conformance, GroupNorm) {
  if (!HasGroupNorm()) GTEST_SKIP() << "not covered on this side";
  // Samples, groups, the channels of a group, and pixels.
  for (const Shape& shape : {Shape{1, 1, 3, 5}, {3, 17, 1, 35}, {2, 4, 16, 64}, {5, 3, 7, 1}})
    Check(shape, [](GraphBuilder& graph, NodeId x) { return graph.GroupNorm("norm", x, 1e-5); });
}

TEST_P(Conformance, TransposedConvolution) {
  if (!HasTransformerKinds()) GTEST_SKIP() << "not covered on this side";
  const auto check = [](const Shape& input, const GraphBuilder::ConvolutionOptions& options,
                        std::array<int64_t, 2> output) {
    Check(input, [&](GraphBuilder& graph, NodeId x) {
      return graph.Relu("relu", graph.TransposedConvolution("up", x, options, output));
    });
  };
  check({2, 16, 4, 4}, {32, Slides::Square({2, 2, 0}), true}, {8, 8});
  check({3, 17, 5, 3}, {19, Padded(3, 2)}, {10, 5});
  check({2, 32, 6, 6}, {16, Padded(3), true, GraphBuilder::Fan::kIn, 4}, {6, 6});
  check({2, 5, 3, 4}, {7, Slides::Square({3, 1, 1, 2})}, {5, 6});
}

TEST_P(Conformance, Formulas) {
  if (!HasTransformerKinds()) GTEST_SKIP() << "not covered on this side";
  for (const char* formula :
       {"x0 x1 abs 1 + /", "x0 abs 1 + x1 sin pow", "x0 cos exp x1 erf *", "x0 x0 * 2 + log x1 -",
        "x1 abs 0.5 + sqrt x0 neg max", "x0 x1 < x0 x1 x1 * where"}) {
    SCOPED_TRACE(formula);
    Check({3, 17, 5, 7}, [&](GraphBuilder& graph, NodeId x) {
      return graph.Compute("formula", formula, {x, graph.Convolution("other", x, {17})}, "formula");
    });
  }
}

TEST_P(Conformance, AdamOnTheKindsOfATransformer) {
  if (!HasTransformerKinds()) GTEST_SKIP() << "not covered on this side";
  for (const char* optimizer : {"adam", "adamw"}) {
    v1::Comparison request = TestRequest({"reference", GetParam()});
    request.set_optimizer(optimizer);
    request.set_momentum(0);
    ASSERT_OK_AND_ASSIGN(const v1::Report report,
                         RunGraph(GraphOfTransformerKinds(HasGroupNorm()), request));
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  }
}

TEST_P(Conformance, Relu) {
  for (const Shape& shape : {Shape{1, 1, 1, 3}, {3, 17, 5, 7}, {2, 32, 8, 8}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) { return graph.Relu("relu", x); });
  }
}

TEST_P(Conformance, Dropout) {
  for (const Shape& shape : {Shape{1, 1, 1, 9}, {3, 17, 5, 7}, {2, 32, 8, 8}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) { return graph.Dropout("dropout", x, 0.3); });
  }
  Check({5, 7, 3, 1}, [](GraphBuilder& graph, NodeId x) {
    return graph.Dropout("dropout", graph.Flatten("rows", x), 0.5);
  });
}

TEST_P(Conformance, Pooling) {
  const std::vector<std::pair<Shape, Slides>> cases = {
      {{2, 16, 12, 12}, Padded(3, 2)},         {{3, 5, 7, 9}, Slides::Square({2, 2, 0})},
      {{1, 17, 1, 1}, Padded(3, 2)},           {{2, 3, 6, 5}, Padded(3)},
      {{2, 9, 11, 8}, {{2, 3, 1}, {3, 1, 0}}}, {{2, 32, 9, 9}, Slides::Square({7, 7, 0})}};
  for (const auto& [shape, window] : cases) {
    const Slides slides = window;
    Check(shape,
          [&](GraphBuilder& graph, NodeId x) { return graph.AveragePool("pool", x, slides); });
    Check(shape, [&](GraphBuilder& graph, NodeId x) { return graph.MaxPool("pool", x, slides); });
  }
}

// Whichever of the tied zeros gets the gradient, the ReLU behind it stops it; but the gradient of
// the pooling itself may differ, so this case is for the audit alone.
TEST_P(Conformance, MaxPoolingWithTies) {
  const Graph graph = Around({3, 10, 13, 11}, [](GraphBuilder& builder, NodeId x) {
    return builder.MaxPool("again", builder.MaxPool("pool", builder.Relu("relu", x), Padded(3)),
                           Padded(3, 2));
  });
  ASSERT_OK_AND_ASSIGN(const v1::Report report,
                       RunGraph(graph, TestRequest({"reference", GetParam()})));
  EXPECT_TRUE(report.verdict() == v1::VERDICT_PASS || HasOnlyKnownNarrowSums(report))
      << report.reason();
}

TEST_P(Conformance, SumsOfManyConsumers) {
  for (const Shape& shape : {Shape{2, 16, 6, 6}, {3, 5, 3, 7}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) {
      std::vector<NodeId> terms = {x, x};
      for (int i = 0; i < 7; ++i) {
        terms.push_back(graph.Convolution(absl::StrCat("branch", i), x,
                                          {graph.Channels(x), Padded(1 + i % 2 * 2)}));
      }
      return graph.Add("add", terms);
    });
  }
}

TEST_P(Conformance, Concat) {
  for (const auto& [first, second] : {std::pair(16, 32), {3, 5}, {17, 16}, {16, 1}}) {
    Check({3, first, 4, 5}, [second = second](GraphBuilder& graph, NodeId x) {
      return graph.Concat("concat", {x, graph.Convolution("conv", x, {second, Padded(3)}), x});
    });
  }
}

// oneDNN's own fault, which onednn_lrn_crash shows. A report that names it is right.
bool IsTheCrashOfAnLrnOfOneChannel(const Job& job, const v1::Report& report) {
  if (report.findings_size() != 1) return false;
  const v1::Finding& finding = report.findings(0);
  const auto& environment = report.sides(finding.side()).environment();
  return finding.kind() == v1::FINDING_KIND_CRASHED && finding.has_operation() &&
         job.sides[finding.side()]
                 .program.operations(finding.operation())
                 .attributes()
                 .lrn()
                 .size() == 1 &&
         environment.contains("isa") && environment.at("isa").starts_with("avx512");
}

// A side that does not fuse runs these as they are.
TEST_P(Conformance, ChainsThatCanBeFused) {
  for (int function = Activation::CLIP; function <= Activation::HARD_SWISH; ++function) {
    Check({2, 19, 6, 5}, [&](GraphBuilder& graph, NodeId x) {
      const NodeId y =
          graph.Convolution("conv", x, {19, Padded(function % 2 == 0 ? 3 : 1), function % 3 == 0});
      return graph.Activate("activation", graph.Add("add", {x, graph.BatchNorm("norm", y)}),
                            static_cast<Activation::Function>(function), 0.2, 0.5);
    });
  }
  Check({3, 16, 7, 7}, [](GraphBuilder& graph, NodeId x) {
    const NodeId branch = graph.Convolution("branch", x, {16, Padded(3), true});
    const NodeId shortcut = graph.Convolution("shortcut", x, {16, Padded(1)});
    return graph.Relu("relu", graph.Add("add", {branch, shortcut}));
  });
}

TEST_P(Conformance, RandomGraphs) {
  const char* const asked = std::getenv("ZOOPARITY_RANDOM_GRAPHS");
  for (int seed = 0; seed < (asked == nullptr ? 20 : std::stoi(asked)); ++seed) {
    ASSERT_OK_AND_ASSIGN(const Job job,
                         TestJob(RandomGraph(seed), TestRequest({"reference", GetParam()})));
    ASSERT_OK_AND_ASSIGN(const v1::Report report, RunJob(job));
    EXPECT_TRUE(ObservesKnownNarrowSumsAlone(report)) << "seed " << seed;
    if (IsTheCrashOfAnLrnOfOneChannel(job, report) || HasOnlyKnownNarrowSums(report)) continue;
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS)
        << "seed " << seed << ": " << report.reason()
        << (report.findings().empty()
                ? ""
                : "\n" + report.findings(0).detail() + "\n" + report.findings(0).library_command());
  }
}

TEST_P(Conformance, CrossEntropy) {
  for (const auto& [batch, classes] : {std::pair(1, 1), {1, 2}, {37, 3}, {5, 1001}}) {
    GraphBuilder builder({batch, 3, 2, 2});
    builder.Dense("logits", builder.Flatten("rows", GraphBuilder::kImages), classes);
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(builder).Finish());
    ASSERT_OK_AND_ASSIGN(const v1::Report report,
                         RunGraph(graph, TestRequest({"reference", GetParam()})));
    ASSERT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
    if (classes > 1) {
      ExpectCloseToReference(report);
    } else {
      // The loss is exactly 0, so nothing relative applies; oneDNN 2's log(1) is 1.4e-6 off.
      EXPECT_THAT(report.sides(1).losses(), testing::Each(testing::DoubleNear(0, 1e-5)));
    }
  }
}

// The bounds are sharp as well as safe: whichever result is scaled, the first finding names it.
void Conformance::ExpectEveryScaledResultPlaced(const Graph& graph) {
  ASSERT_OK_AND_ASSIGN(const Job healthy, TestJob(graph, TestRequest({"reference", GetParam()})));
  for (const Tensor& tensor : healthy.sides[1].program.tensors()) {
    if (tensor.origin() != ORIGIN_COMPUTED) continue;
    const std::string place = absl::StrCat(
        "layer=", tensor.layer(), ",phase=", Name(tensor.phase()), ",tensor=", tensor.name());
    v1::Comparison request = healthy.request;
    request.add_inject(
        absl::StrCat("scaled-output:side=1,step=1,", place, ",factor=", IsNarrow() ? 1.05 : 1.001));
    ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(graph, request));
    ASSERT_EQ(report.verdict(), v1::VERDICT_FAIL) << place << ": " << report.reason();
    const v1::Finding& cause = report.findings(0);
    EXPECT_EQ(
        std::tuple(cause.kind(), cause.side(), cause.step(), cause.layer(), cause.phase(),
                   cause.tensor()),
        std::tuple(v1::FINDING_KIND_WRONG, 1, 1, tensor.layer(), tensor.phase(), tensor.name()));
  }
}

// On its own side, on one with other layouts and another type, and cut down.
void Conformance::ExpectEveryOperationReplays(const Graph& graph) {
  std::vector<v1::Comparison> replays(2);
  replays[0].add_backends(GetParam());
  replays[0].add_backends(GetParam() == std::string_view("reference") ? "onednn" : "reference");

  // The file's own side is not taken if it names a library.
  if (Has("library=")) replays[1].add_backends(GetParam());

  v1::Comparison request = TestRequest({"reference", GetParam()});
  request.set_steps(1);
  ASSERT_OK_AND_ASSIGN(Job job, TestJob(graph, request));
  wire::Fault& fault = job.sides[1].faults.emplace_back();
  // A strict GPU side leaves overruns to the sanitizer.
  fault.set_kind(GetParam() == std::string_view("cudnn:strict=on") ? "unwritten-tail" : "overrun");
  fault.set_rate(1);
  for (int index = 0; index < job.sides[1].program.operations_size(); ++index) {
    fault.set_operation(index);
    const absl::StatusOr<v1::Sizes> sizes = SizesOf(ExcerptOf(job.sides[1].program, index).program);
    ASSERT_OK(sizes);
    replays[1].mutable_cut()->set_batch(std::min<int64_t>(sizes->batch(), 2));
    ASSERT_OK_AND_ASSIGN(const Replayed result, RunAndReplay(job, replays));
    const v1::Finding& cause = result.original.findings(0);
    SCOPED_TRACE(cause.DebugString());
    ASSERT_EQ(cause.operation(), index);
    for (const absl::StatusOr<v1::Report>& replay : result.replays) {
      ASSERT_OK(replay);
      EXPECT_EQ(replay->verdict(), v1::VERDICT_PASS) << replay->reason();
    }
    const auto& audits = result.replays[0]->audits();
    EXPECT_EQ(audits[audits.size() / 2 - 1].implementation(), cause.implementation());
  }
}

TEST_P(Conformance, EveryScaledResultIsPlaced) {
  // There the real finding would come first.
  ExpectEveryScaledResultPlaced(HasNarrowPooling() ? GraphOfFusions() : GraphOfEveryKind());
  ExpectEveryScaledResultPlaced(GraphOfOtherKinds());
  if (HasTransformerKinds()) ExpectEveryScaledResultPlaced(GraphOfTransformerKinds(HasGroupNorm()));
  if (Has("fuse")) ExpectEveryScaledResultPlaced(HealthyFusions());
}

TEST_P(Conformance, EveryOperationReplays) {
  ExpectEveryOperationReplays(HasNarrowPooling() ? GraphOfFusions() : GraphOfEveryKind());
  ExpectEveryOperationReplays(GraphOfOtherKinds());
  if (HasTransformerKinds()) ExpectEveryOperationReplays(GraphOfTransformerKinds(HasGroupNorm()));
  if (Has("fuse")) ExpectEveryOperationReplays(HealthyFusions());
}

std::string TestName(const testing::TestParamInfo<const char*>& info) {
  std::string name = info.param;
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conformance,
                         testing::Values("reference", "onednn", "onednn:layout=nchw",
                                         "onednn:layout=nhwc,threads=3", "onednn:isa=avx2",
                                         "onednn:isa=sse41,threads=1,strict=on"),
                         TestName);
INSTANTIATE_TEST_SUITE_P(Rewritten, Conformance,
                         testing::Values("onednn:fuse=on", "reference:dtype=bf16,fuse=on",
                                         "reference:dtype=f16", "reference:dtype=f16,fuse=on",
                                         "onednn:dtype=bf16,isa=avx512_core_bf16",
                                         "onednn:dtype=f16,isa=avx512_core_fp16",
                                         "onednn:dtype=bf16,fuse=on,isa=avx512_core_amx",
                                         "onednn:dtype=f16,fuse=on,isa=avx512_core_fp16"),
                         TestName);
// scripts/setup fetches both.
INSTANTIATE_TEST_SUITE_P(
    OtherBuilds, Conformance,
    testing::Values("onednn:fuse=on,library=/usr/lib/x86_64-linux-gnu/libdnnl.so.2",
                    "onednn:library=.deps/older-onednn"),
    TestName);
INSTANTIATE_TEST_SUITE_P(Gpu, Conformance,
                         testing::Values("cudnn", "cudnn:layout=nhwc", "cudnn:deterministic=on",
                                         "cudnn:math=tf32", "cudnn:math=tf32,layout=nhwc",
                                         "cudnn:engine=fft", "cudnn:engine=winograd",
                                         "cudnn:strict=on", "cudnn:fuse=on",
                                         "cudnn:fuse=on,layout=nchw,math=tf32", "cudnn:dtype=bf16",
                                         "cudnn:dtype=f16", "cudnn:dtype=bf16,fuse=on,layout=nchw",
                                         "cudnn:dtype=f16,fuse=on,deterministic=on"),
                         TestName);

TEST(ConformanceSuite, ReachesEveryOpcode) {
  std::set<int> reached;
  for (const v1::Mode mode : {v1::MODE_TRAINING, v1::MODE_INFERENCE}) {
    v1::Comparison request = TestRequest({"reference", "reference:dtype=bf16,fuse=on"});
    request.set_mode(mode);
    for (const Graph& graph :
         {GraphOfEveryKind(), GraphOfOtherKinds(), GraphOfFusions(), GraphOfTransformerKinds()}) {
      ASSERT_OK_AND_ASSIGN(const Job job, TestJob(graph, request));
      for (const Job::Side& side : job.sides) {
        for (const Operation& operation : side.program.operations())
          reached.insert(operation.opcode());
      }
    }
  }
  // Those from OPAQUE on occur only in traces.
  for (int opcode = 1; opcode < OPAQUE; ++opcode)
    EXPECT_EQ(reached.contains(opcode), Opcode_IsValid(opcode)) << opcode;
}

}  // namespace
}  // namespace zooparity
