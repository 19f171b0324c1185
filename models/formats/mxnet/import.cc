#include "models/formats/mxnet/import.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/strip.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_file.h"
#include "models/formats/mxnet/operators.h"
#include "models/formats/tensors/json.h"

namespace zooparity {
namespace {

constexpr int64_t kLargestFile = 64 << 20;

struct Symbol {
  std::vector<MxnetNode> nodes;
  std::vector<int64_t> heads;
};

absl::StatusOr<MxnetNode> ParseNode(const Json& json, int64_t index) {
  MxnetNode node{json.at("op").get<std::string>(), json.at("name").get<std::string>()};
  // One name in each era. The oldest has the user's own attributes under "attr" besides.
  for (const char* key : {"attr", "attrs", "param"}) {
    if (!json.contains(key)) continue;
    for (const auto& [name, value] : json[key].get_ref<const Json::object_t&>())
      node.attributes[name] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  for (const Json& entry : json.at("inputs")) {
    const std::vector<int64_t> input = WholeNumbers(entry);
    if (input.size() < 2 || input[0] < 0 || input[0] >= index)
      return Refusal("node ", Quoted(node.name), " reads a node that does not come before it");
    node.inputs.push_back(input[0]);
    node.reads_side_output |= input[1] != 0;
  }
  if (IsMxnetLossLayer(node.op) && node.inputs.size() > 1) node.inputs.resize(1);
  return node;
}

absl::Status ParseSymbol(const Json& json, Symbol& symbol) {
  if (!json.contains("nodes") || !json.contains("heads"))
    return Refusal("is JSON, but no MXNet symbol: it lacks \"nodes\" or \"heads\"");
  if (std::ssize(json["nodes"]) > kMostFileNodes)
    return Refusal("its ", json["nodes"].size(), " nodes are over the limit of ", kMostFileNodes);
  for (const Json& entry : json["nodes"]) {
    ASSIGN_OR_RETURN(MxnetNode node, ParseNode(entry, std::ssize(symbol.nodes)));
    symbol.nodes.push_back(std::move(node));
  }
  for (const Json& entry : json["heads"]) {
    const std::vector<int64_t> head = WholeNumbers(entry);
    if (head.size() < 2 || head[0] < 0 || head[0] >= std::ssize(symbol.nodes))
      return Refusal("one of its heads is no node");
    // Any other output is a statistic or a mask.
    if (head[1] == 0) symbol.heads.push_back(head[0]);
  }
  return absl::OkStatus();
}

std::vector<bool> FindNeeded(const Symbol& symbol) {
  std::vector<bool> needed(symbol.nodes.size());
  for (const int64_t head : symbol.heads) needed[head] = true;
  for (size_t index = needed.size(); index-- > 0;) {
    for (const int64_t input : symbol.nodes[index].inputs)
      needed[input] = needed[input] || needed[index];
  }
  return needed;
}

absl::Status CheckSupported(const Symbol& symbol, const std::vector<bool>& needed) {
  Unsupported unsupported;
  for (size_t index = 0; index < needed.size(); ++index) {
    const MxnetNode& node = symbol.nodes[index];
    if (!needed[index] || node.is_variable()) continue;
    const MxnetOperator* const known = FindMxnetOperator(node.op);
    const std::string words = known != nullptr && known->objection ? known->objection(node) : "";
    if (known == nullptr || !words.empty()) {
      const bool is_quantized =
          node.op.find("quantize") != std::string::npos || node.attributes.contains("quantized");
      unsupported[absl::StrCat(node.op,
                               is_quantized    ? ", which is int8"
                               : words.empty() ? ""
                                               : " ",
                               words)]
          .push_back(node.name);
    } else if (node.reads_side_output) {
      unsupported[node.op + " of another node's second output"].push_back(node.name);
    }
  }
  return RefuseIfAny(unsupported);
}

// The key is "__lr_mult__", in older files "lr_mult", and in the oldest also "weight_lr_mult".
absl::StatusOr<double> Multiplier(const MxnetNode& variable, absl::string_view kind) {
  double factor = 1;
  for (const auto& [key, text] : variable.attributes) {
    absl::string_view owner = absl::StripSuffix(absl::StripPrefix(key, "__"), "__");
    if (!absl::ConsumeSuffix(&owner, kind) ||
        !absl::EndsWith(variable.name, absl::StripSuffix(owner, "_")))
      continue;
    factor = variable.Float(key, 1);
    RETURN_IF_ERROR(variable.problem);
    if (std::isnan(factor) || factor < 0 || factor > 1e6)
      return Refusal("its ", key, " is out of range");
  }
  return factor;
}

absl::StatusOr<Declaration> DeclarationOf(const MxnetNode& variable) {
  Declaration declaration{.is_never_merged = true};
  ASSIGN_OR_RETURN(declaration.rate_factor, Multiplier(variable, "lr_mult"));
  ASSIGN_OR_RETURN(declaration.decay_factor, Multiplier(variable, "wd_mult"));
  // A gluon.Constant has an initializer of its own, which is named so.
  if (declaration.rate_factor == 0 || absl::StrContains(variable.Text("__init__", ""), "Constant_"))
    declaration.role = Declaration::Role::kBuffer;
  return declaration;
}

class Importer final : public MxnetCall {
 public:
  Importer(const Symbol& symbol, const ImportOptions& options)
      : symbol_(symbol),
        options_(options),
        allowance_(options.allowance),
        weights_(options.weights ? std::optional<Weights>({options.weights_name, *options.weights})
                                 : std::nullopt),
        lowering_(allowance_, weights_ ? &*weights_ : nullptr),
        values_(symbol.nodes.size()) {}

  absl::StatusOr<ImportedModel> Run(const std::vector<bool>& needed) {
    RETURN_IF_ERROR(AddFirstInput(needed));
    for (size_t index = 0; index < needed.size(); ++index) {
      node_ = &symbol_.nodes[index];
      if (!needed[index] && weights_) weights_->Excuse(node_->name);
      if (!needed[index]) continue;
      RETURN_IF_ERROR(At(absl::StrCat("node ", node_->name, " (", node_->op, ")"),
                         node_->is_variable() ? AddVariable() : AddNode(values_[index])));
    }
    std::vector<std::pair<std::string, Value>> outputs;
    outputs.reserve(symbol_.heads.size());
    for (const int64_t head : symbol_.heads)
      outputs.emplace_back(symbol_.nodes[head].name, values_[head].value_or(Value()));
    ASSIGN_OR_RETURN(Graph graph, lowering_.Finish(outputs));
    return ImportedModel{std::move(graph), first_shape_,
                         lowering_.changes().Notes(options_.training)};
  }

  const MxnetNode& node() const override { return *node_; }
  Lowering& to() override { return lowering_; }
  bool is_training() const override { return options_.training; }

  // Where a variable is no layer's weight, it is a weight if the file of weights has it, and
  // otherwise one more input.
  Lowering::Result Data(size_t index) override {
    if (index >= node_->inputs.size()) return Refusal("lacks its input ", index);
    std::optional<Value>& value = values_[node_->inputs[index]];
    if (value) return *value;
    const MxnetNode& variable = symbol_.nodes[node_->inputs[index]];
    if (const Array* stored = Stored(variable.name))
      return lowering_.Weight(variable.name, stored->shape, std::nullopt);
    const Array* const given = options_.Given(variable.name);
    Shape shape = given != nullptr ? given->shape : variable.Ints("__shape__", first_shape_);
    if (given == nullptr && variable.attributes.contains("__lr_mult__"))
      return lowering_.Weight(variable.name, shape, std::nullopt);
    if (given == nullptr && !shape.empty()) shape[0] = Nchw(first_shape_).n;
    lowering_.BeginLayer(variable.name);
    ASSIGN_OR_RETURN(value, lowering_.Input(shape, given));
    lowering_.BeginLayer(node_->name);
    return *value;
  }

  Lowering::Result Weight(size_t index, const Shape& shape, const std::string& suffix) override {
    if (index >= node_->inputs.size())
      return suffix.empty() ? Refusal("lacks its input ", index)
                            : lowering_.Weight(node_->name + suffix, shape, std::nullopt);
    const int64_t input = node_->inputs[index];
    return values_[input] ? *values_[input]
                          : lowering_.Weight(symbol_.nodes[input].name, shape, std::nullopt);
  }

 private:
  const Array* Stored(const std::string& name) const {
    return weights_ ? weights_->Find(name) : nullptr;
  }

  // The first weight of the first layer that has one tells gray images from colour.
  int64_t InputChannels() const {
    const auto first = std::ranges::find_if(
        symbol_.nodes, [](const MxnetNode& node) { return node.inputs.size() > 1; });
    const Array* const weight =
        first == symbol_.nodes.end() ? nullptr : Stored(symbol_.nodes[first->inputs[1]].name);
    if (weight == nullptr || (weight->shape.size() != 4 && weight->shape.size() != 1)) return 3;
    return weight->shape.size() == 1
               ? weight->shape[0]
               : Array::Whole(static_cast<double>(weight->shape[1]) * first->Float("num_group", 1));
  }

  absl::Status AddFirstInput(const std::vector<bool>& needed) {
    for (size_t index = 0; index < needed.size(); ++index) {
      const std::vector<int64_t>& inputs = symbol_.nodes[index].inputs;
      if (!needed[index] || inputs.empty()) continue;
      const MxnetNode& variable = symbol_.nodes[inputs[0]];
      if (!variable.is_variable() || Stored(variable.name) != nullptr) continue;
      const Array* const given = options_.Given(variable.name, /*is_first=*/true);
      first_shape_ = DefaultImages(options_, InputChannels());
      if (const Shape own = variable.Ints("__shape__");
          own.size() > 1 && !options_.image_size &&
          std::count(own.begin() + 1, own.end(), 0) == 0) {
        first_shape_ = own;
        first_shape_[0] = options_.batch;
      }
      if (given != nullptr) first_shape_ = given->shape;
      ASSIGN_OR_RETURN(values_[inputs[0]], lowering_.Input(first_shape_, given));
      return absl::OkStatus();
    }
    return Refusal("has no input that its output depends on");
  }

  absl::Status AddVariable() {
    ASSIGN_OR_RETURN(const Declaration declaration, DeclarationOf(*node_));
    lowering_.Declare(node_->name, declaration);
    if (const std::optional<DataType> type = MxnetFloatType(node_->Text("__dtype__", "")))
      lowering_.changes().AddType(*type);
    return absl::OkStatus();
  }

  absl::Status AddNode(std::optional<Value>& result) {
    lowering_.BeginLayer(node_->name);
    ASSIGN_OR_RETURN(const Value x, Data(0));
    const Lowering::Result value = FindMxnetOperator(node_->op)->lower(*this, x);
    RETURN_IF_ERROR(node_->problem);
    ASSIGN_OR_RETURN(result, value);
    return absl::OkStatus();
  }

  const Symbol& symbol_;
  const ImportOptions& options_;
  Allowance allowance_;
  std::optional<Weights> weights_;
  Lowering lowering_;
  // By node.
  std::vector<std::optional<Value>> values_;
  const MxnetNode* node_ = nullptr;
  Shape first_shape_;
};

}  // namespace

absl::StatusOr<ImportedModel> ImportMxnet(const File& file, const ImportOptions& options) {
  if (file.size() > kLargestFile) return Refusal("is over the limit of 64 MiB for a symbol");
  ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  Symbol symbol;
  RETURN_IF_ERROR(ReadJson(text, [&](const Json& json) { return ParseSymbol(json, symbol); }));
  const std::vector<bool> needed = FindNeeded(symbol);
  RETURN_IF_ERROR(CheckSupported(symbol, needed));
  return Importer(symbol, options).Run(needed);
}

}  // namespace zooparity
