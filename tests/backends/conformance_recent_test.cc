// The operations of transformers, U-Nets and video networks, one by one.

#include <cmath>
#include <optional>

#include "models/zoo/stem.h"
#include "tests/backends/conformance.h"
#include "tests/support/attention_layers.h"

namespace zooparity {
namespace {

TEST_P(Conformance, LayerNorm) {
  for (const Shape& shape : {Shape{1, 3, 1, 1}, {3, 17, 5, 7}, {2, 5, 1, 1}, {70, 48, 4, 4}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) {
      return graph.LayerNorm("norm", graph.Flatten("rows", x), 1e-5);
    });
  }
}

TEST_P(Conformance, RmsNorm) {
  if (!HasRecentNorms()) GTEST_SKIP() << "this version of the library has none";
  for (const Shape& shape : {Shape{1, 3, 1, 1}, {3, 17, 5, 7}, {70, 48, 4, 4}}) {
    Check(shape, [](GraphBuilder& graph, NodeId x) {
      return graph.RmsNorm("norm", graph.Flatten("rows", x), 1e-5);
    });
  }
}

// Its variance is far below epsilon, and so is lost in the inverse of the deviation.
TEST_P(Conformance, LayerNormOfFlatRows) {
  if (Has("=f16")) GTEST_SKIP() << "the rows would be subnormal";
  Check(
      {3, 8, 2, 2},
      [](GraphBuilder& graph, NodeId x) {
        return graph.LayerNorm("norm", graph.Flatten("rows", graph.Add("flatten_out", {x}, {1e-5})),
                               1e-5);
      },
      Has("cudnn") ? "variance" : "");
}

TEST_P(Conformance, GroupNorm) {
  if (!HasRecentNorms()) GTEST_SKIP() << "this version of the library has none";
  // Samples, groups, the channels of a group, and pixels.
  for (const Shape& shape : {Shape{1, 1, 3, 5}, {3, 17, 1, 35}, {2, 4, 16, 64}, {5, 3, 7, 1}})
    Check(shape, [](GraphBuilder& graph, NodeId x) { return graph.GroupNorm("norm", x, 1e-5); });
}

TEST_P(Conformance, TransposedConvolution) {
  const auto check = [](const Shape& input, const GraphBuilder::ConvolutionOptions& options,
                        const Shape& output) {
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
  for (const char* formula :
       {"x0 x1 abs 1 + /", "x0 abs 1 + x1 sin pow", "x0 cos exp x1 erf *", "x0 x0 * 2 + log x1 -",
        "x1 abs 0.5 + sqrt x0 neg max", "x0 x1 < x0 x1 x1 * where", "x0 x1 max", "x0 x1 min"}) {
    SCOPED_TRACE(formula);
    Check({3, 17, 5, 7}, [&](GraphBuilder& graph, NodeId x) {
      return graph.Compute("formula", formula, {x, graph.Convolution("other", x, {17})}, "formula");
    });
  }
}

TEST_P(Conformance, AdamOnTheKindsOfATransformer) {
  for (const char* optimizer : {"adam", "adamw"}) {
    v1::Comparison request = TestRequest({"reference", GetParam()});
    request.set_optimizer(optimizer);
    request.set_momentum(0);
    ASSERT_OK_AND_ASSIGN(const v1::Report report,
                         RunGraph(GraphOfTransformerKinds(HasRecentNorms()), request));
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  }
}

// The queries are x, whose channels are the heads. The keys and the values are made from it.
void CheckAttention(const Shape& queries, int64_t keys, const Shape& mask_shape) {
  Conformance::Check(queries, [&](GraphBuilder& graph, NodeId x) {
    std::vector<AxisMap> maps(4);
    maps[2] = Picking(Padding(queries[2], 0, keys - queries[2], Border::kWrap));
    const NodeId spread = graph.Resample("spread", x, maps, "pad");
    const GraphBuilder::ConvolutionOptions mixing = {queries[1], Padded(3), false,
                                                     GraphBuilder::Fan::kIn};
    const NodeId key = graph.Convolution("key", spread, mixing),
                 value = graph.Convolution("value", spread, mixing);
    std::optional<NodeId> mask;
    if (!mask_shape.empty()) mask = graph.Constant("mask", MaskOf(mask_shape));
    return graph.Attention("attention", x, key, value,
                           0.3 / std::sqrt(static_cast<double>(queries[3])), mask);
  });
}

TEST_P(Conformance, Attention) {
  CheckAttention({1, 1, 1, 1}, 1, {});
  CheckAttention({3, 5, 7, 3}, 11, {});
  CheckAttention({2, 3, 70, 16}, 70, {});
}

TEST_P(Conformance, AttentionWithMasks) {
  CheckAttention({3, 2, 5, 6}, 9, {1, 2, 5, 9});
  CheckAttention({2, 3, 17, 8}, 33, {2, 1, 1, 33});
  // With AMX, oneDNN misreads a mask that all samples and heads share, as onednn_edges shows.
  if (!Has("amx")) CheckAttention({2, 4, 64, 32}, 64, {1, 1, 64, 64});
}

// A side that does not fuse runs these as they are.
TEST_P(Conformance, AttentionThatIsSpeltOut) {
  for (const bool is_masked : {false, true}) {
    const Graph graph = Around({2, 3, 9, 8}, [=](GraphBuilder& builder, NodeId x) {
      return SpeltOutAttention(builder, "attention", x, is_masked);
    });
    ASSERT_OK_AND_ASSIGN(const v1::Report report,
                         RunGraph(graph, TestRequest({"reference", GetParam()})));
    ASSERT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
    ExpectCloseToReference(report);
    EXPECT_EQ(std::ranges::count(report.audits(), "attention", &v1::Audit::op) > 0, Has("fuse=on"));
  }
}

void CheckVolumes(const Shape& shape, const Body& body) {
  Conformance::Check({shape[0], shape[1], shape[2], shape[3] * shape[4]},
                     [&](GraphBuilder& graph, NodeId x) {
                       return body(graph, graph.Reshape("volumes", x, shape));
                     });
}

TEST_P(Conformance, ConvolutionOfVolumes) {
  constexpr GraphBuilder::Fan kIn = GraphBuilder::Fan::kIn;
  // With three, cuDNN has the fault that cudnn_overrun shows.
  const int64_t groups = Has("cudnn:dtype=") ? 4 : 3;
  const std::vector<std::pair<Shape, GraphBuilder::ConvolutionOptions>> cases = {
      {{2, 16, 4, 6, 6}, {32, Slides::Cube({3, 1, 1})}},
      {{1, 3, 5, 9, 8}, {16, {{5, 2, 2}, {5, 2, 2}, {3, 1, 1}}, true}},
      {{2, 8, 6, 3, 4}, {8, {{}, {}, {3, 2, 1}}}},
      {{2, 16, 3, 5, 4}, {24, Padded(3), true}},
      {{2, 4 * groups, 7, 4, 5},
       {4 * groups, {{2, 1, 1}, {3, 2, 0, 1, 1}, {2, 1, 2, 3, -1}}, false, kIn, groups}},
      {{2, 16, 4, 4, 4}, {16, Slides::Cube({3, 1, 1}), false, kIn, 16}}};
  for (const auto& [shape, options] : cases) {
    CheckVolumes(shape, [options = options](GraphBuilder& graph, NodeId x) {
      return graph.Convolution("conv", x, options);
    });
  }
  CheckVolumes({2, 8, 3, 4, 2}, [](GraphBuilder& graph, NodeId x) {
    return graph.TransposedConvolution("up", x, {6, Slides::Cube({3, 2, 1}), true, kIn, 2},
                                       {6, 7, 4});
  });
}

TEST_P(Conformance, ChainsOfVolumesThatCanBeFused) {
  CheckVolumes({2, 16, 3, 4, 5}, [](GraphBuilder& graph, NodeId x) {
    const GraphBuilder::ConvolutionOptions options = {16, Slides::Cube({3, 1, 1})};
    const NodeId y =
        graph.Relu("relu1", graph.BatchNorm("norm1", graph.Convolution("conv1", x, options)));
    return graph.Relu(
        "relu2",
        graph.Add("add", {graph.BatchNorm("norm2", graph.Convolution("conv2", y, options)), x}));
  });
}

TEST_P(Conformance, PoolingOfVolumes) {
  const std::vector<std::pair<Shape, Slides>> cases = {
      {{2, 16, 4, 6, 6}, Slides::Cube({2, 2})},
      {{2, 5, 5, 7, 6}, Slides::Cube({3, 2, 1})},
      {{1, 9, 6, 5, 4}, {{2, 1}, {}, {3, 2, 0, 1, 0, true}}},
      {{2, 3, 7, 5, 6}, {{2, 1, 1, 2}, {3, 2, 1}, {2, 2, 1, 3}}}};
  for (const auto& [shape, window] : cases) {
    CheckVolumes(shape, [window = window](GraphBuilder& graph, NodeId x) {
      return graph.Concat("concat",
                          {graph.MaxPool("max", x, window), graph.AveragePool("whole", x, window),
                           graph.AveragePool("inside", x, window, /*exclude_padding=*/true)});
    });
  }
}

}  // namespace
}  // namespace zooparity
