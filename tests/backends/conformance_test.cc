// The operations of convolutional networks, one by one.

#include "tests/backends/conformance.h"

#include "absl/strings/str_cat.h"
#include "models/zoo/stem.h"

namespace zooparity {
namespace {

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
  const auto check = [&](const Shape& whole, const Shape& part) {
    Check(whole, [&](GraphBuilder& graph, NodeId x) {
      const Parameter value{.shape = part, .initializer = {Initializer::Kind::kNormal, 1}};
      const NodeId product = graph.Multiply("multiply", x, graph.Constant("factor", value));
      return graph.BroadcastAdd("add", product, graph.Constant("term", value));
    });
  };
  for (const Shape& part : {Shape{1, 17, 1, 1},
                            {3, 17, 1, 1},
                            {3, 1, 5, 7},
                            {1, 1, 1, 1},
                            {1, 17, 5, 1},
                            {3, 17, 5, 7}}) {
    check({3, 17, 5, 7}, part);
  }
  check({17, 17, 5, 7}, {1, 1, 5, 7});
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
      {{}, Picking(Padding(17, -2, 1, Border::kZero)), resize(3, 7), {}},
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
       {std::tuple(1, 1, 1), {1, 33, 17}, {7, 5, 129}, {16, 512, 64}, {333, 4, 35}}) {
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

}  // namespace
}  // namespace zooparity
