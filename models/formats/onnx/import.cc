#include "models/formats/onnx/import.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/match.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/onnx/functions.h"
#include "models/formats/onnx/fusions.h"
#include "models/formats/onnx/inputs.h"
#include "models/formats/onnx/masks.h"
#include "models/formats/onnx/operators.h"
#include "models/formats/onnx/roles.h"
#include "models/formats/onnx/survey.h"
#include "models/formats/onnx/whole_numbers.h"
#include "models/formats/tensors/array_math.h"

namespace zooparity {
namespace {

constexpr int64_t kNewestOpset = 23;
constexpr int64_t kUsualTokens = 32;

absl::StatusOr<onnx::ModelProto> Parse(const File& file) {
  if (file.size() > std::numeric_limits<int>::max())
    return Refusal("is over protobuf's limit of 2 GiB; save it with external data");
  ASSIGN_OR_RETURN(const std::string bytes, file.Read(0, file.size()));
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes) || !model.has_graph())
    return Refusal("is neither ONNX nor an MXNet symbol, or is truncated or damaged");
  const onnx::GraphProto& graph = model.graph();
  if (const int64_t count = std::max({graph.node_size(), graph.input_size(), graph.output_size()});
      count > kMostFileNodes) {
    return Refusal("its ", count, " nodes are over the limit of ", kMostFileNodes);
  }
  RETURN_IF_ERROR(InlineFunctions(model));
  return model;
}

// What each attempt to import a file shares.
struct Source {
  const onnx::GraphProto& graph;
  const OnnxSurvey& survey;
  int64_t opset;
  OnnxTensors& tensors;
  const ImportOptions& options;
  // 0 if the file leaves it open.
  int64_t baked_batch;
  OnnxRoles roles;
  // By node, once the model has been imported at that batch.
  std::map<const onnx::NodeProto*, BakedCall> baked_calls;
  // Read once.
  Arrays initializers;
};

// One attempt at one batch size.
class Importer {
 public:
  Importer(Source& source, int64_t batch)
      : source_(source),
        graph_(source.graph),
        survey_(source.survey),
        options_(source.options),
        batch_(batch),
        allowance_(options_.allowance),
        weights_(options_.weights
                     ? std::optional<Weights>({options_.weights_name, *options_.weights})
                     : std::nullopt),
        lowering_(allowance_, weights_ ? &*weights_ : nullptr) {
    if (std::ranges::count(survey_.nodes, "IsInf", &onnx::NodeProto::op_type) > 0) masks_.emplace();
  }

  absl::StatusOr<ImportedModel> Run() {
    for (const auto& [name, role] : source_.roles.roles) lowering_.Declare(name, {.role = role});
    for (const std::string& name : source_.roles.absent)
      lowering_.changes().Add(Changes::Kind::kAbsent, name);
    for (const onnx::ValueInfoProto* input : survey_.data_inputs)
      RETURN_IF_ERROR(At("input " + Quoted(input->name()), AddDataInput(*input)));
    for (const onnx::TensorProto& tensor : graph_.initializer())
      RETURN_IF_ERROR(At("tensor " + Quoted(tensor.name()), AddInitializer(tensor)));
    for (const OnnxRoles::Folded& folded : source_.roles.folded)
      RETURN_IF_ERROR(At("tensor " + Quoted(folded.initializer), TraceToParameter(folded)));
    for (const onnx::ValueInfoProto& input : graph_.input())
      RETURN_IF_ERROR(At("input " + Quoted(input.name()), AddOtherInput(input)));
    for (const onnx::NodeProto* node : survey_.nodes)
      RETURN_IF_ERROR(At(absl::StrCat("node ", LayerNameOf(*node), " (", node->op_type(), ")"),
                         AddNode(*node)));
    std::vector<std::pair<std::string, Value>> outputs;
    for (const std::string& name : survey_.outputs) {
      if (!values_.contains(name)) return Refusal("nothing computes the output ", Quoted(name));
      RETURN_IF_ERROR(CheckOutput(name));
      outputs.emplace_back(name, values_.at(name));
    }
    ASSIGN_OR_RETURN(Graph graph, lowering_.Finish(outputs));
    for (const std::string& note : lowering_.changes().Notes(options_.training))
      notes_.push_back(note);
    return ImportedModel{std::move(graph), first_shape_, notes_};
  }

 private:
  absl::StatusOr<Shape> ShapeFor(const onnx::ValueInfoProto& input, bool is_first) {
    const Shape images = DefaultImages(options_);
    if (!input.type().tensor_type().has_shape())
      return Shape{batch_, images[1], images[2], images[3]};
    Shape shape = DeclaredShape(input);
    // Of four axes, the channels are the last only if that one alone looks like it.
    const bool is_image = shape.size() == 4, is_channels_last = is_image &&
                                                                (shape[3] == 3 || shape[3] == 1) &&
                                                                shape[1] != 1 && shape[1] != 3;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const std::string& symbol = input.type().tensor_type().shape().dim(axis).dim_param();
      const bool is_spatial = is_image && axis != 0 && axis != (is_channels_last ? 3 : 1);
      if (axis == 0 && (shape[0] == 0 || (shape[0] == source_.baked_batch))) {
        shape[0] = batch_;
      } else if (shape[axis] == 0 && lengths_.contains(symbol)) {
        shape[axis] = lengths_.at(symbol);
      } else if (is_spatial && (shape[axis] == 0 || (is_first && options_.image_size))) {
        shape[axis] = images[2];
      } else if (shape[axis] == 0 && IsOfIntegers(input)) {
        shape[axis] = kUsualTokens;
        notes_.push_back(absl::StrCat("The file leaves the length of ", Quoted(input.name()),
                                      " open, and it is run at ", kUsualTokens, "."));
      } else if (shape[axis] == 0) {
        if (!is_image)
          return Refusal("the length of its axis ", axis,
                         " is open; give its values in a safetensors file as --data");
        shape[axis] = images[1];
      }
    }
    return shape;
  }

  absl::Status AddDataInput(const onnx::ValueInfoProto& input) {
    const bool is_first = &input == survey_.data_inputs[0];
    const Shape declared = DeclaredShape(input);
    const Array* given = options_.Given(input.name(), is_first);
    if (given != nullptr && input.type().tensor_type().has_shape() &&
        given->shape.size() != declared.size()) {
      return Refusal("has ", declared.size(), " axes, but the data are ", Describe(given->shape));
    }
    ASSIGN_OR_RETURN(Shape shape, given != nullptr ? given->shape : ShapeFor(input, is_first));
    // The attempt at the file's own batch may be only for its shapes.
    if (batch_ == source_.baked_batch && !declared.empty() && declared[0] == batch_ &&
        shape[0] != batch_) {
      shape[0] = batch_;
      given = nullptr;
    }
    if (!declared.empty() && !SamplesFit(declared, shape)) {
      notes_.push_back(absl::StrCat(
          "The file was exported for an input of ", DescribeDeclared(declared),
          ". A window or a size that was baked into it stays as it is at ", Describe(shape), "."));
    }
    for (int axis = 0; axis < std::ssize(declared); ++axis)
      lengths_.emplace(input.type().tensor_type().shape().dim(axis).dim_param(), shape[axis]);
    lengths_.erase("");
    if (is_first) first_shape_ = shape;

    if (const absl::StatusOr<DataType> type = DataTypeOf(input.type().tensor_type().elem_type());
        type.ok())
      lowering_.changes().AddType(*type);
    lowering_.BeginLayer(input.name());
    ASSIGN_OR_RETURN(values_[input.name()], lowering_.Input(shape, given, IsOfIntegers(input)));
    if (given != nullptr && IsOfIntegers(input)) whole_numbers_.Give(input.name(), *given);
    if (given != nullptr && masks_) masks_->Give(input.name(), *given);
    return absl::OkStatus();
  }

  absl::Status AddInitializer(const onnx::TensorProto& tensor) {
    if (!survey_.needed.contains(tensor.name())) {
      if (weights_) weights_->Excuse(tensor.name());
      return absl::OkStatus();
    }
    const auto [entry, is_new] = source_.initializers.try_emplace(tensor.name());
    Array& array = entry->second;
    if (is_new) {
      ASSIGN_OR_RETURN(array, source_.tensors.Read(tensor, allowance_));
    }
    ASSIGN_OR_RETURN(
        values_[tensor.name()],
        array.integral() ? Value::Of(array) : lowering_.Weight(tensor.name(), array.shape, array));
    return absl::OkStatus();
  }

  // A transposed copy of a weight is tied to it again. Any other folding changes what is trained.
  absl::Status TraceToParameter(const OnnxRoles::Folded& folded) {
    const Arrays& stored = source_.initializers;
    if (!stored.contains(folded.initializer)) return absl::OkStatus();
    const Array& copy = stored.at(folded.initializer);
    if (copy.integral()) return absl::OkStatus();
    const bool may_be_transposed = !folded.has_other_sources && copy.shape.size() == 2;
    if (!stored.contains(folded.parameter)) {
      const auto kind = copy.shape.empty() ? Changes::Kind::kParameterHeld : Changes::Kind::kFolded;
      if (!may_be_transposed) lowering_.changes().Add(kind, folded.parameter);
      return absl::OkStatus();
    }
    const Array& weight = stored.at(folded.parameter);
    if (may_be_transposed) RETURN_IF_ERROR(allowance_.Take(copy.shape));
    if (may_be_transposed && !weight.integral() &&
        weight.shape == Shape{copy.shape[1], copy.shape[0]} &&
        *Transposed(weight, std::array{1, 0}).floats == *copy.floats) {
      ASSIGN_OR_RETURN(values_[folded.initializer],
                       lowering_.Transpose(values_.at(folded.parameter), {1, 0}));
    } else if (copy.size() >= weight.size() || !folded.initializer.starts_with("val_")) {
      // A smaller one that the exporter has named itself took only the shape or the type.
      lowering_.changes().Add(Changes::Kind::kUntied, folded.parameter);
    }
    return absl::OkStatus();
  }

  absl::Status AddOtherInput(const onnx::ValueInfoProto& input) {
    const std::string& name = input.name();
    if (values_.contains(name) || !survey_.needed.contains(name)) return absl::OkStatus();
    const Array* const given = options_.Given(name);
    if (given != nullptr) {
      ASSIGN_OR_RETURN(values_[name], given->integral()
                                          ? Value::Of(*given)
                                          : lowering_.Weight(name, given->shape, *given));
    } else if (IsFloatingPoint(input.type().tensor_type().elem_type())) {
      ASSIGN_OR_RETURN(values_[name], lowering_.Weight(name, DeclaredShape(input), std::nullopt));
    } else {
      return Refusal(
          "is not of floating point, so it cannot be seeded; give its values in a safetensors file "
          "as --data");
    }
    return absl::OkStatus();
  }

  static std::vector<int64_t> SettingOf(const OnnxCall& call) {
    const std::optional<Value> second = call.Optional(1);
    const bool is_short = second && second->constant && second->constant->size() <= 8;
    return is_short ? second->constant->WholeNumbers() : std::vector<int64_t>();
  }

  // At other sizes than its own, a shape such as -1 x 512 turns what is left over into more
  // samples.
  absl::Status CheckOutput(const std::string& name) const {
    const Shape declared = DeclaredShape(
                    *std::ranges::find(graph_.output(), name, &onnx::ValueInfoProto::name)),
                shape = values_.at(name).shape;
    const bool is_by_sample =
        !declared.empty() && declared[0] == source_.baked_batch && source_.baked_batch != 0;
    if (!is_by_sample || (!shape.empty() && shape[0] == batch_)) return absl::OkStatus();
    return Refusal("an input of ", Describe(first_shape_), " gives an output of ", Describe(shape),
                   ", where the file has ", Describe(declared));
  }

  absl::Status AddNode(const onnx::NodeProto& node) {
    const OnnxOperator& known = *FindOnnxOperator(node);
    const bool is_baked = batch_ == source_.baked_batch;
    const auto baked = source_.baked_calls.find(&node);
    OnnxCall call{OnnxAttributes(node),
                  lowering_,
                  source_.tensors,
                  source_.opset,
                  {source_.baked_batch, batch_},
                  is_baked || baked == source_.baked_calls.end() ? nullptr : &baked->second};
    for (const std::string& name : node.input()) {
      if (!name.empty() && !values_.contains(name))
        return Refusal("nothing computes its input ", Quoted(name));
      call.inputs.push_back(name.empty() ? std::nullopt : std::optional(values_.at(name)));
    }
    for (int i = 0; i < known.required; ++i) {
      if (!call.Optional(i)) return Refusal("lacks its input ", i);
    }
    lowering_.BeginLayer(LayerNameOf(node));
    for (; call.output < (node.op_type() == "Split" ? node.output_size() : 1); ++call.output) {
      const std::string& name = node.output(call.output);
      if (!survey_.needed.contains(name)) continue;
      ASSIGN_OR_RETURN(values_[name], known.lower(call));
      // Only the operators that can change the kind of number say so themselves.
      if (!known.sets_kind && known.required > 0) values_[name].is_integral = call[0].integral();
      RETURN_IF_ERROR(whole_numbers_.Follow(known, call, values_[name]));
      if (masks_) RETURN_IF_ERROR(masks_->Follow(call, values_[name]));
      if (is_baked && known.required > 0)
        source_.baked_calls[&node] = {call[0].shape, SettingOf(call), values_[name].shape};
    }
    return absl::OkStatus();
  }

  Source& source_;
  const onnx::GraphProto& graph_;
  const OnnxSurvey& survey_;
  const ImportOptions& options_;
  const int64_t batch_;
  Shape first_shape_;
  std::vector<std::string> notes_;
  Allowance allowance_;
  std::optional<Weights> weights_;
  Lowering lowering_;
  std::map<std::string, Value> values_;
  WholeNumbers whole_numbers_;
  // Only for a model that has an IsInf.
  std::optional<Masks> masks_;
  // By the file's names for open lengths.
  std::map<std::string, int64_t> lengths_;
};

// For a model that this importer cannot express. The recorder takes any operator of PyTorch.
absl::Status PointToPyTorch(const absl::Status& status) {
  if (!absl::IsInvalidArgument(status)) return status;
  return Refusal(status.message(),
                 "; if the model comes from PyTorch, zooparity.torch.compare(model, inputs) "
                 "audits it without an export");
}

// A file that fixes its batch is first imported at that, which shows where the batch is in each
// shape.
absl::StatusOr<ImportedModel> ImportAtBatch(Source& source) {
  const ImportOptions& options = source.options;
  const Array* const given = options.Given(source.survey.data_inputs[0]->name(), /*is_first=*/true);
  const int64_t batch = given == nullptr ? options.batch : Nchw(given->shape).n,
                baked = source.baked_batch;
  if (baked == 0 || baked == batch) return Importer(source, batch).Run();
  ASSIGN_OR_RETURN(ImportedModel own, Importer(source, baked).Run());
  absl::StatusOr<ImportedModel> asked = Importer(source, batch).Run();
  if (asked.ok() && options.batch_is_open) {
    asked->notes.push_back(
        absl::StrCat("The file fixes its batch at ", baked, ", and is run at ", batch, "."));
  }
  if (asked.ok()) return asked;
  if (!options.batch_is_open)
    return Refusal(asked.status().message(), "; the model works only at its file's own batch of ",
                   baked);
  own.notes.push_back(absl::StrCat("The model works only at its file's own batch of ", baked, "."));
  return own;
}

}  // namespace

absl::StatusOr<ImportedModel> ImportOnnx(const File& file, const Files& files,
                                         const ImportOptions& options) {
  ASSIGN_OR_RETURN(onnx::ModelProto model, Parse(file));
  int64_t opset = 1;
  for (const onnx::OperatorSetIdProto& set : model.opset_import()) {
    if (set.domain().empty() || set.domain() == "ai.onnx") opset = set.version();
  }
  OnnxRoles roles = ReadRoles(*model.mutable_graph());
  FuseFormulas(*model.mutable_graph());
  std::set<std::string> given;
  for (const auto& [name, array] : options.inputs) given.insert(name);
  const absl::StatusOr<OnnxSurvey> surveyed = Survey(model.graph(), given);
  RETURN_IF_ERROR(PointToPyTorch(surveyed.status()));
  const OnnxSurvey& survey = *surveyed;
  if (survey.data_inputs.empty())
    return PointToPyTorch(
        Refusal("has no input of floating point or of tokens that its output depends on"));
  OnnxTensors tensors(file.name(), files);
  const Shape declared = DeclaredShape(*survey.data_inputs[0]);
  // A vector has no batch.
  Source source{model.graph(),   survey,  opset,
                tensors,         options, declared.size() > 1 ? declared[0] : 0,
                std::move(roles)};
  absl::StatusOr<ImportedModel> imported = ImportAtBatch(source);
  if (const std::string& first = survey.data_inputs[0]->name();
      !imported.ok() && !given.empty() && options.Given(first, /*is_first=*/true) == nullptr)
    return Refusal("the data have no tensor named \"data\" or ", Quoted(first),
                   ", its first input");
  // An error in an input or a tensor has its own remedy.
  if (absl::StartsWith(imported.status().message(), "node "))
    return PointToPyTorch(imported.status());
  RETURN_IF_ERROR(imported.status());
  // Without the first input, the batch is refused as a whole.
  if (imported->graph.nodes[0].given) {
    ASSIGN_OR_RETURN(const std::vector<std::string> unfed,
                     UnfedInputs(model.graph(), survey, options.inputs));
    if (!unfed.empty()) {
      imported->notes.push_back(absl::StrCat(
          "The data have nothing for these inputs, so they are seeded: ", Listed(unfed, 10), "."));
    }
  }
  if (!survey.dropped_outputs.empty()) {
    imported->notes.insert(
        imported->notes.begin(),
        absl::StrCat("Left out, since they need operators that are not supported: the outputs ",
                     Listed(survey.dropped_outputs, 10), "."));
  }
  if (!survey.integer_outputs.empty()) {
    imported->notes.push_back(absl::StrCat("Left out, since they are integers: the outputs ",
                                           Listed(survey.integer_outputs, 10), "."));
  }
  if (opset > kNewestOpset)
    imported->notes.push_back(
        absl::StrCat("Its opset is ", opset, ", and was read as ", kNewestOpset, "."));
  return imported;
}

std::set<std::string> ExternalLocationsOf(const File& file) {
  absl::StatusOr<onnx::ModelProto> model = Parse(file);
  if (!model.ok()) return {};
  ReadRoles(*model->mutable_graph());
  FuseFormulas(*model->mutable_graph());
  const absl::StatusOr<OnnxSurvey> survey = Survey(model->graph());
  if (!survey.ok()) return {};

  std::set<std::string> locations;
  const auto add = [&](const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  };
  for (const onnx::TensorProto& tensor : model->graph().initializer()) {
    if (survey->needed.contains(tensor.name())) add(tensor);
  }
  for (const onnx::NodeProto* node : survey->nodes) {
    for (const onnx::AttributeProto& attribute : node->attribute()) add(attribute.t());
  }
  return locations;
}

}  // namespace zooparity
