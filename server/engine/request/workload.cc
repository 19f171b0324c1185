#include "server/engine/request/workload.h"

#include <algorithm>
#include <cmath>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/import.h"
#include "models/formats/lowering/changes.h"
#include "models/formats/tensors/snapshot.h"
#include "models/formats/tensors/snapshot_config.h"
#include "models/formats/tensors/tensor_files.h"
#include "models/formats/tensors/weights.h"
#include "models/formats/tensors/zoo_weights.h"
#include "models/graph/loss_choice.h"
#include "models/zoo/zoo.h"
#include "server/engine/request/data.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// Gluon's default: weights uniform in +-0.07, and biases of zero.
void InitializeAsMxnet(Graph& graph) {
  for (Node& node : graph.nodes) {
    for (Parameter& parameter : node.parameters) {
      if (parameter.name == "weight") parameter.initializer = {Initializer::Kind::kUniform, 0.07};
      if (parameter.name == "bias") parameter.initializer = {Initializer::Kind::kConstant, 0};
    }
  }
}

// The layer that computes the values of the first output.
std::string LayerBeforeReshaping(const Graph& graph) {
  const Node* node = &graph.nodes[graph.outputs[0].node];
  while (node->opcode == RESHAPE) node = &graph.nodes[node->inputs[0]];
  return node->name;
}

// What would make a pass say less than it seems to.
void NoteBlindSpots(const Graph& graph, bool is_file, std::vector<std::string>& notes) {
  const auto count = [&](Opcode opcode) {
    return std::ranges::count(graph.nodes, opcode, &Node::opcode);
  };
  if (is_file && count(BATCH_NORM_TRAINING) == 0 && count(CONVOLUTION) > 0 &&
      std::ranges::count(graph.nodes, kFrozenBatchNorm, &Node::family) == 0) {
    notes.emplace_back(
        "The file has no batch norm, so none is tested. Exporters fold it into the convolutions; "
        "torch.onnx.export keeps it with optimize=False, or with dynamo=False, training=TRAINING "
        "and do_constant_folding=False.");
  }
  std::vector<std::string> silenced;
  for (const Node& node : graph.nodes) {
    if (node.opcode != BATCH_NORM_TRAINING || !node.parameters[0].values) continue;
    const std::vector<float>& gamma = *node.parameters[0].values;
    if (std::ranges::count(gamma, 0.0F) == std::ssize(gamma)) silenced.push_back(node.name);
  }
  if (!silenced.empty()) {
    notes.push_back(
        absl::StrCat("The scale of ", Listed(silenced, 3),
                     " is zero, so the layers before each get no gradient in the first step."));
  }
  const auto is_seeded = [](const Node& node) {
    return !node.parameters.empty() && !node.parameters.back().values;
  };
  if (const int64_t seeded = std::ranges::count_if(graph.nodes, is_seeded); is_file && seeded > 0) {
    notes.push_back(absl::StrCat("No file gave the weights of ", seeded,
                                 " of its layers, so they are seeded."));
  }
}

// Such a tensor of a batch may hold minus infinity.
bool MayBeMask(const std::string& name, const Array& array) {
  return name != "data" && name != "label" &&
         std::ranges::all_of(*array.floats, [](float number) { return number < INFINITY; });
}

class Loader {
 public:
  Loader(const v1::Comparison& asked, const Files& files)
      : asked_(asked),
        files_(files),
        model_{.request = WithDefaults(asked)},
        request_(model_.request),
        is_file_(IsModelFile(request_.model(), files)) {}

  absl::StatusOr<LoadedModel> Load() && {
    options_.batch = request_.batch();
    options_.batch_is_open = !asked_.has_batch();
    options_.training = request_.mode() == v1::MODE_TRAINING;
    if (asked_.has_image_size()) options_.image_size = asked_.image_size();
    RETURN_IF_ERROR(ReadBatch());
    RETURN_IF_ERROR(LoadWeights());
    RETURN_IF_ERROR(is_file_ ? Import() : BuildFromZoo());
    if (request_.preset() == kMxnetPreset) InitializeAsMxnet(model_.graph);
    RETURN_IF_ERROR(ChooseLoss());
    RETURN_IF_ERROR(SettleSizes());
    if (options_.weights) AddNotes(NotesOnWeights(*options_.weights));
    AddNotes(NotesOnBatch(options_.inputs));
    NoteBlindSpots(model_.graph, is_file_, model_.notes);
    return std::move(model_);
  }

 private:
  void AddNotes(const std::vector<std::string>& notes) {
    model_.notes.insert(model_.notes.end(), notes.begin(), notes.end());
  }

  absl::Status ReadBatch() {
    if (request_.data().empty() || !HoldsTensors(request_.data(), files_)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const File file, files_.Open(request_.data()));
    ASSIGN_OR_RETURN(options_.inputs, ReadSafetensors(file, options_.allowance));
    std::vector<std::string> names;
    for (const auto& [name, array] : options_.inputs) {
      if (!array.IsFinite() && !(is_file_ && MayBeMask(name, array)))
        return Refusal(file.name(), ": tensor ", Quoted(name), " holds NaN or infinity");
      names.push_back(Quoted(name));
    }
    if (options_.inputs.contains("label")) model_.labels = options_.inputs.at("label");
    options_.batch_is_open = false;
    lacks_data_ = Refusal(
        file.name(), ": has no tensor named \"data\", or as the model's first input is; it has ",
        names.empty() ? "none" : Listed(names, 10));
    return absl::OkStatus();
  }

  absl::Status LoadWeights() {
    if (is_file_ && request_.weights().empty())
      request_.set_weights(FindMxnetWeights(request_.model(), files_).value_or(""));
    if (request_.weights().empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(options_.weights, ReadWeights(request_.weights(), files_, options_.allowance));
    options_.weights_name = request_.weights();
    return absl::OkStatus();
  }

  absl::Status Import() {
    if (request_.dropout() > 0)
      return Refusal("--dropout is for the models of the zoo; a file has its own dropout layers");
    ASSIGN_OR_RETURN(const File file, files_.Open(request_.model()));
    ASSIGN_OR_RETURN(ImportedModel imported, ImportModel(file, files_, options_));
    model_.graph = std::move(imported.graph);
    model_.input = imported.input;
    model_.notes = imported.notes;
    return lacks_data_.ok() || model_.graph.nodes[0].given ? absl::OkStatus() : lacks_data_;
  }

  absl::Status BuildFromZoo() {
    ASSIGN_OR_RETURN(const ZooModel* model, FindZooModel(request_.model()));
    if (options_.weights) RETURN_IF_ERROR(CheckSnapshotConfig(request_.weights(), files_, *model));
    ModelSize size{request_.batch(), request_.image_size(), request_.classes(), request_.dropout()};
    const auto data = options_.inputs.find("data");
    if (data == options_.inputs.end()) {
      RETURN_IF_ERROR(lacks_data_);
    } else {
      const Shape& shape = data->second.shape;
      size.batch = Nchw(shape).n;
      size.image_size = Nchw(shape).h;
      if (shape != size.ImageShape() || data->second.size() == 0) {
        return Refusal(request_.data(), ": its data are ", Describe(shape),
                       ", and a model of the zoo takes batch x 3 x size x size");
      }
    }
    ASSIGN_OR_RETURN(model_.graph, options_.weights
                                       ? BuildWithWeights(*model, size, !asked_.has_classes(),
                                                          options_.weights_name, *options_.weights)
                                       : model->Build(size));
    model_.input = size.ImageShape();
    if (data != options_.inputs.end())
      model_.graph.nodes[0].given = data->second.As(/*integral=*/false).floats;
    return absl::OkStatus();
  }

  absl::Status ChooseLoss() {
    Graph& graph = model_.graph;
    const bool is_one_batch = graph.nodes[0].given != nullptr;
    if (request_.loss() == v1::LOSS_UNSPECIFIED) {
      const bool could_classify = !is_file_ || CouldClassify(graph);
      const bool classifies =
          could_classify &&
          (is_one_batch ? model_.labels.has_value() : !is_file_ || EndsAsClassifier(graph));
      request_.set_loss(classifies ? v1::LOSS_CROSS_ENTROPY : v1::LOSS_SEEDED);
      if (!classifies) {
        model_.notes.push_back(absl::StrCat(
            could_classify && is_one_batch ? "The data have no \"label\""
                                           : "It does not end as a classifier of one input does",
            ", so the model is trained against a seeded gradient of each output",
            could_classify && !is_one_batch ? "; --loss cross-entropy overrides that." : "."));
      }
    }
    graph.loss = request_.loss();
    if (graph.loss == v1::LOSS_SEEDED) return absl::OkStatus();
    if (is_one_batch && !model_.labels)
      return Refusal(request_.data(),
                     ": has no tensor named \"label\", which the cross-entropy needs");
    return TakeCrossEntropy();
  }

  absl::Status TakeCrossEntropy() {
    Graph& graph = model_.graph;
    std::vector<std::string> others;
    for (const Graph::Output& output : std::span(graph.outputs).subspan(1))
      others.push_back(output.name);
    const std::string last = LayerBeforeReshaping(graph);
    RETURN_IF_ERROR(UseCrossEntropy(graph));
    if (LayerBeforeReshaping(graph) != last) {
      model_.notes.push_back(absl::StrCat("The cross-entropy takes the place of the last softmax, ",
                                          last, ", so the output is the scores before it."));
    }
    if (!others.empty()) {
      model_.notes.push_back(
          absl::StrCat("Left out, since the cross-entropy takes only the first: the outputs ",
                       Listed(others, 10), "."));
    }
    return absl::OkStatus();
  }

  // A size that the request gave must be the one that came of it.
  absl::Status SettleSizes() {
    const std::optional<ImageLayout> images = ImageLayoutOf(model_.input);
    const int64_t batch = Nchw(model_.input).n,
                  side = images && images->height == images->width ? images->height : 0;
    const int64_t classes = model_.graph.labelled_classes();
    if ((asked_.has_batch() && asked_.batch() != batch) ||
        (asked_.has_image_size() && asked_.image_size() != side)) {
      return Refusal("the files fix the model's input at ", Describe(model_.input),
                     "; leave out --batch and --image-size");
    }
    if (asked_.has_classes() && classes > 0 && asked_.classes() != classes)
      return Refusal("the model has ", classes, " classes; leave out --classes");
    request_.set_batch(static_cast<int32_t>(batch));
    request_.set_image_size(static_cast<int32_t>(side));
    if (side == 0) request_.clear_image_size();
    if (classes > 0) request_.set_classes(static_cast<int32_t>(classes));
    if (classes == 0 && is_file_) request_.clear_classes();
    return absl::OkStatus();
  }

  const v1::Comparison& asked_;
  const Files& files_;
  LoadedModel model_;
  v1::Comparison& request_;
  const bool is_file_;
  ImportOptions options_;
  // What to say if the data are tensors and the model takes none of them for its first input.
  absl::Status lacks_data_;
};

}  // namespace

bool IsModelFile(const std::string& model, const Files& files) {
  const bool looks_like_path =
      model.find('/') != std::string::npos || model.ends_with(".onnx") || model.ends_with(".json");
  return looks_like_path || (!FindZooModel(model).ok() && files.Exists(model));
}

absl::StatusOr<LoadedModel> LoadModel(const v1::Comparison& request, const Files& files) {
  return Loader(request, files).Load();
}

}  // namespace zooparity
