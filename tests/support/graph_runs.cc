#include "tests/support/graph_runs.h"

#include <cmath>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "models/inputs/random.h"
#include "models/zoo/stem.h"
#include "server/engine/compare.h"
#include "server/engine/request/request.h"
#include "tests/support/attention_layers.h"
#include "tests/support/scratch_folder.h"

namespace zooparity {

std::filesystem::path TestPrograms() {
  // Test programs lie in libexec/zooparity/tests.
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

WorkerPool& TestPool() {
  static WorkerPool pool(TestPrograms(), /*library_roots=*/{"/"});
  return pool;
}

absl::Status CheckCanRun(const std::string& side) {
  const bool is_optional =
      side.find("isa=") != std::string::npos ||
      (side.starts_with("cudnn") && std::getenv("ZOOPARITY_REQUIRE_GPU") == nullptr);
  const absl::StatusOr<SideSpec> spec = TestPool().catalog().ParseSide(side);
  if (side.find("library=") != std::string::npos) return spec.status();
  if (!is_optional || !spec.ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(WarmProcess worker, TestPool().TakeWorker(*spec, {}));
  TestPool().PutBack(std::move(worker));
  return absl::OkStatus();
}

v1::Comparison TestRequest(const std::vector<std::string>& sides) {
  v1::Comparison request;
  request.mutable_backends()->Assign(sides.begin(), sides.end());
  request.set_seed(1);
  request.set_steps(2);
  request.set_lr(0.01);
  request.set_momentum(0.9);
  request.set_weight_decay(0.01);
  return WithDefaults(request);
}

absl::StatusOr<Job> TestJob(const Graph& graph, const v1::Comparison& request) {
  ASSIGN_OR_RETURN(Job job, PlanJobForGraph(request, graph, TestPool().catalog()));
  job.fill_batch = [given = graph.nodes[0].given, classes = Nchw(graph.nodes.back().shape).c](
                       uint64_t seed, int step, std::span<float> images,
                       std::span<int32_t> labels) {
    FillNormal(seed, absl::StrCat("images", step), 1, images);
    if (given) std::ranges::copy(*given, images.begin());
    for (size_t n = 0; n < labels.size(); ++n)
      labels[n] = static_cast<int32_t>((3 * n + step) % classes);
    return absl::OkStatus();
  };
  return job;
}

absl::StatusOr<v1::Report> RunJob(const Job& job) { return Compare(job, TestPool(), {}, {}); }

absl::StatusOr<v1::Report> RunGraph(const Graph& graph, const v1::Comparison& request) {
  ASSIGN_OR_RETURN(const Job job, TestJob(graph, request));
  return RunJob(job);
}

absl::StatusOr<Replayed> RunAndReplay(const Job& job, const std::vector<v1::Comparison>& replays) {
  const ScratchFolder folder;
  const auto save = [&](const std::string& name, const std::string& file) {
    folder.Write(name, file);
    return absl::OkStatus();
  };
  Replayed result;
  ASSIGN_OR_RETURN(result.original, Compare(job, TestPool(), {}, {.reproducer = save}));
  if (result.original.findings().empty()) return absl::NotFoundError(result.original.reason());
  for (v1::Comparison request : replays) {
    request.set_recording(folder / result.original.findings(0).reproducer());
    const absl::StatusOr<Job> replay = PlanJob(request, TestPool().catalog());
    result.replays.push_back(replay.ok() ? RunJob(*replay) : replay.status());
  }
  return result;
}

Graph Around(const Shape& input, const std::function<NodeId(GraphBuilder&, NodeId)>& body) {
  GraphBuilder builder({input[0], 3, input[2], input[3]});
  const NodeId x = builder.Convolution("first", GraphBuilder::kImages,
                                       {.channels = input[1], .fan = GraphBuilder::Fan::kIn});
  builder.Dense("last", builder.Flatten("flatten", body(builder, x)), 7);
  Graph graph = std::move(builder).Finish().value();
  // A gamma of 1 or a mean of 0 would hide a kernel that ignores them.
  for (Node& node : graph.nodes) {
    for (Parameter& parameter : node.parameters) {
      if (parameter.initializer.kind != Initializer::Kind::kConstant) continue;
      parameter.initializer = parameter.name == "running_variance"
                                  ? Initializer{.value = 1.7}
                                  : Initializer{Initializer::Kind::kNormal, 1};
    }
  }
  return graph;
}

Graph GraphOfEveryKind() {
  return Around({3, 5, 9, 8}, [](GraphBuilder& graph, NodeId input) {
    const NodeId x =
        graph.MaxPool("max", graph.Relu("relu", graph.BatchNorm("norm", input)), Padded(3, 2));
    const NodeId branch =
        graph.Convolution("conv", x, {.channels = 5, .window = Padded(3), .bias = true});
    const NodeId joined =
        graph.Concat("concat", {x, graph.Add("add", {graph.Dropout("dropout", branch, 0.3), x})});
    return graph.AveragePool("average", joined, Padded(3, 2));
  });
}

Graph GraphOfFusions(int64_t channels) {
  return Around({3, channels, 10, 8}, [channels](GraphBuilder& graph, NodeId input) {
    const NodeId x = graph.Relu(
        "relu", graph.BatchNorm("norm", graph.MaxPool("max", input, Slides::Square({2, 2}))));
    const NodeId y = graph.Convolution("folded.conv", x, {channels, Padded(3)});
    const NodeId z = graph.Convolution("residual.conv", graph.BatchNorm("folded.norm", y),
                                       {channels, Padded(1), true});
    return graph.Relu("residual.relu", graph.Add("residual.add", {z, x}));
  });
}

Graph GraphOfOtherKinds() {
  GraphBuilder graph({3, 4, 5, 6});
  NodeId x =
      graph.Convolution("conv", GraphBuilder::kImages,
                        {6, Slides::Square({2, 1, 1, 2, 1}), false, GraphBuilder::Fan::kIn, 2});
  x = graph.Activate("silu", graph.Normalize("lrn", x, {3, 0.5, 0.75, 1}), Activation::SILU);
  const NodeId gate = graph.Softmax("softmax", graph.GlobalAveragePool("pool", x));
  const NodeId shift = graph.Constant(
      "shift", {.shape = {1, 6, 1, 1}, .initializer = {Initializer::Kind::kNormal, 1}});
  x = graph.BroadcastAdd("add", graph.Multiply("scale", x, gate), shift);
  const NodeId padded =
      graph.Resample("pad", graph.Slice("slice", x, 1, 3),
                     {{}, {}, Picking(Padding(6, 2, -1, Border::kReflect)), {}}, "pad");
  const NodeId rows = graph.Reshape("rows", x, {3, 6, 42});
  const NodeId gram =
      graph.MatrixProduct("gram", rows, graph.Transpose("columns", rows, {0, 2, 1}));
  const NodeId last = graph.Softmax("log_softmax", gram, /*logarithm=*/true);
  return std::move(graph).Finish({{"a", last, {3, 6, 6}}, {"b", padded, {3, 3, 7, 7}}}).value();
}

Graph GraphOfTransformerKinds(bool has_recent_norms) {
  return Around({3, 4, 4, 2}, [=](GraphBuilder& graph, NodeId input) {
    NodeId x = graph.TransposedConvolution("up", input, {8, Padded(3, 2), true}, {8, 4});
    if (has_recent_norms)
      x = graph.GroupNorm("groups", graph.Reshape("parts", x, {3, 2, 4, 32}), 1e-5);
    const NodeId tokens = graph.Input("tokens", {12});
    graph.node(tokens).is_integral = true;
    graph.node(tokens).rows = 5;
    const NodeId words = graph.Embedding("words", tokens, 5, 64);
    const NodeId rows = graph.LayerNorm("layer_norm", graph.Reshape("rows", x, {12, 64}), 1e-5);
    NodeId y = graph.Compute("formula", "x0 x1 x1 * 1 + sqrt /", {rows, words}, "divide");
    if (has_recent_norms) y = graph.RmsNorm("rms_norm", y, 1e-5);
    const Shape heads = {3, 4, 8, 8};
    const NodeId query = graph.Reshape("query", y, heads), key = graph.Reshape("key", rows, heads),
                 value = graph.Reshape("value", words, heads);
    return graph.Attention("attention", query, key, value, 0.2,
                           graph.Constant("mask", MaskOf({3, 1, 8, 8})));
  });
}

Graph GraphOfVolumes() {
  return Around({3, 8, 4, 12}, [](GraphBuilder& graph, NodeId input) {
    NodeId x = graph.MaxPool("max", graph.Reshape("volumes", input, {3, 8, 4, 4, 3}),
                             {{2, 2}, {}, {2, 2}});
    x = graph.TransposedConvolution("up", x, {8, Slides::Cube({3, 2, 1})}, {4, 4, 6});
    return graph.AveragePool("average", graph.Convolution("conv", x, {8, Slides::Cube({3, 1, 1})}),
                             Slides::Cube({2, 2}));
  });
}

}  // namespace zooparity
