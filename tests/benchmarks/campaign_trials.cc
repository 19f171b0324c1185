#include "tests/benchmarks/campaign_trials.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "backends/faults/fault_kind.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "models/zoo/zoo.h"
#include "server/engine/request/request.h"
#include "tests/support/awkward_images.h"
#include "tests/support/random_graph.h"

ABSL_FLAG(uint64_t, random_graph_in, 3, "one model in so many is a small graph of any layers");

namespace zooparity::campaign {
namespace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // Not a standard distribution, since those differ between libraries.
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[engine_() % choices.size()];
  }
  bool OneIn(uint64_t count) { return engine_() % count == 0; }
  uint64_t Next() { return engine_(); }

 private:
  std::mt19937_64 engine_;
};

struct Model {
  std::string description;
  Graph graph;
};

absl::StatusOr<Model> Named(const std::string& name, const ModelSize& size,
                            absl::StatusOr<Graph> graph) {
  RETURN_IF_ERROR(graph.status());
  return Model{absl::StrFormat("%s, batch %d at %d", name, size.batch, size.image_size),
               *std::move(graph)};
}

absl::StatusOr<Model> FromZoo(const std::string& name, const ModelSize& size) {
  ASSIGN_OR_RETURN(const ZooModel* model, FindZooModel(name));
  return Named(name, size, model->Build(size));
}

absl::StatusOr<Model> DrawRecentModel(Dice& dice, ModelSize size) {
  size.image_size = std::min<int64_t>(size.image_size, 97);
  const auto width = dice.Pick<int64_t>({32, 64, 96});
  const std::string words = absl::StrCat(" of width ", width);
  const int family = dice.Pick<int>({0, 0, 1, 2});
  if (family == 0)
    return Named("ViT" + words, size,
                 Build(ViT{.patch = 8, .blocks = 2, .width = width, .heads = 4}, size));
  return family == 1 ? Named("Swin" + words, size, Build(Swin{{2, 1}, width}, size))
                     : Named("ConvNeXt" + words, size, Build(ConvNeXt{{1, 1}, width}, size));
}

// Mostly shallow models of every family and width, so that the time goes into different shapes.
absl::StatusOr<Model> DrawModel(Dice& dice) {
  if (dice.OneIn(absl::GetFlag(FLAGS_random_graph_in))) {
    const uint64_t seed = dice.Next();
    const bool is_recent = dice.OneIn(2);
    return Model{absl::StrCat(is_recent ? "recent " : "", "random graph ", seed),
                 RandomGraph(seed, is_recent)};
  }
  ModelSize size{dice.Pick<int64_t>({1, 2, 3, 4, 10}),
                 dice.Pick<int64_t>({33, 33, 48, 48, 64, 64, 97, 128, 224}),
                 dice.Pick<int64_t>({2, 10, 1000}), dice.Pick<double>({0, 0, 0.3})};
  if (dice.OneIn(30)) {
    const auto name = dice.Pick<std::string>(
        {"resnet18_v1", "resnet18_v2", "resnet50_v1", "resnet50_v2", "densenet121"});
    const bool dense = name == "densenet121";
    return FromZoo(name, {dense ? 1 : size.batch, dense ? 224 : 40, size.classes, size.dropout});
  }
  if (dice.OneIn(4)) return DrawRecentModel(dice, size);
  const auto width = dice.Pick<int64_t>({6, 16, 32, 64});
  const int family = dice.Pick<int>({0, 1, 2, 3, 4});
  if (family == 4) {
    size.image_size = std::max<int64_t>(size.image_size, 64);
    return Named(absl::StrCat("DenseNet of width ", width), size,
                 Build(DenseNet{{2, 2}, width, width / 2}, size));
  }
  const ResNet resnet{1 + family % 2, family >= 2,
                      std::vector<int>(size.image_size > 100 ? 2 : 3, 1), width};
  return Named(absl::StrCat(resnet.bottleneck ? "bottleneck" : "basic", " ResNet v", resnet.version,
                            " of width ", width),
               size, Build(resnet, size));
}

v1::Comparison DrawRequest(Dice& dice, uint64_t seed, const std::vector<std::string>& sides) {
  v1::Comparison request;
  request.mutable_backends()->Assign(sides.begin(), sides.end());
  request.set_seed(seed);
  request.set_timeout(30);
  request.set_lr(dice.Pick<double>({0.01, 0.1, 1}));
  request.set_momentum(dice.Pick<double>({0, 0.9}));
  request.set_weight_decay(dice.Pick<double>({0, 1e-4}));
  if (dice.OneIn(5)) {
    request.set_optimizer(dice.Pick<std::string>({"adam", "adamw"}));
    request.set_lr(1e-3);
    request.set_momentum(0);
  }
  return WithDefaults(request);
}

absl::StatusOr<Trial> Assemble(const Model& model, const v1::Comparison& request,
                               const std::string& images, Catalog& catalog) {
  const std::string sides = absl::StrJoin(request.backends(), " and ");
  Trial trial{
      absl::StrFormat("seed %d: %s, %s, %d steps of %s, on %s", request.seed(), model.description,
                      images, request.steps(), Name(request.mode()), sides),
      images == "photo" && sides.find("tf32") == std::string::npos &&
          sides.find("dtype") == std::string::npos};
  ASSIGN_OR_RETURN(trial.job, PlanJobForGraph(request, model.graph, catalog));
  ASSIGN_OR_RETURN(trial.job.fill_batch, AwkwardBatches(images, request.seed(), model.graph));
  return trial;
}

// The two faintest kinds get five turns each.
const FaultKind& KindFor(uint64_t seed) {
  std::vector<const FaultKind*> turns;
  for (const FaultKind& kind : FaultKinds()) {
    if (!kind.only_reads)
      turns.insert(turns.end(),
                   kind.name == "scaled-output" || kind.name == "stray-element" ? 5 : 1, &kind);
  }
  return *turns[seed % turns.size()];
}

}  // namespace

absl::StatusOr<Trial> DrawHealthyTrial(uint64_t seed, const std::vector<std::string>& sides,
                                       Catalog& catalog) {
  Dice dice(seed);
  ASSIGN_OR_RETURN(const Model model, DrawModel(dice));
  v1::Comparison request = DrawRequest(dice, seed, sides);
  const bool large = ElementCount(model.graph.nodes[0].shape) > 50'000 ||
                     CountTrainableParameters(model.graph) > 2'000'000;
  request.set_steps(large ? dice.Pick<int>({1, 1, 2}) : dice.Pick<int>({1, 2, 2, 3, 3, 5, 20}));
  if (dice.OneIn(6)) request.set_mode(v1::MODE_INFERENCE);
  if (!large && request.steps() < 5 && dice.OneIn(3)) {
    request.set_repeat(2);
    request.set_stress(dice.OneIn(2));
  }
  return Assemble(model, request, dice.OneIn(8) ? "photo" : dice.Pick(ImageKinds()), catalog);
}

absl::StatusOr<Trial> DrawFaultyTrial(uint64_t seed, const std::vector<std::string>& sides,
                                      Catalog& catalog) {
  Dice dice(seed);
  const FaultKind& kind = KindFor(seed);
  v1::Comparison request = DrawRequest(dice, seed, sides);
  if (kind.name == "stale-buffer") request.set_steps(2);
  if (kind.name == "wrong-mode") request.set_mode(v1::MODE_INFERENCE);
  if (kind.name == "hang") request.set_timeout(10);
  // On a side of 16 bits, in a short sum, it would only be an observation.
  request.set_strict_sums(kind.name == "narrow-accumulator");

  ASSIGN_OR_RETURN(Model model, DrawModel(dice));
  ASSIGN_OR_RETURN(Job healthy, PlanJobForGraph(request, model.graph, catalog));
  // A one-pass variance is a fault only on a large mean, and only that model has one.
  if (kind.name == "one-pass-variance" || kind.PlacesIn(healthy.sides[0].program).empty()) {
    const Nchw images(model.graph.nodes[0].shape);
    ASSIGN_OR_RETURN(model,
                     FromZoo(kSelfTestModel, {images.n, std::min<int64_t>(images.h, 64), 10}));
    ASSIGN_OR_RETURN(healthy, PlanJobForGraph(request, model.graph, catalog));
  }
  const uint64_t place = dice.Next();
  // A side that fuses, or computes in 16 bits, has no place for some kinds.
  const int side = dice.Pick<int>({0, kind.PlacesIn(healthy.sides[1].program).empty() ? 0 : 1});
  const std::vector<Place> places = kind.PlacesIn(healthy.sides[side].program);
  const Tensor& victim = places[place % places.size()].tensor();
  request.add_inject(absl::StrFormat("%s:side=%d,step=%d,layer=%s,phase=%s,tensor=%s", kind.name,
                                     side, request.steps() - 1, victim.layer(),
                                     Name(victim.phase()), victim.name()));
  return Assemble(model, request, "photo", catalog);
}

}  // namespace zooparity::campaign
