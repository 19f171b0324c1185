#include "models/graph/optimizer.h"

#include "absl/strings/str_cat.h"
#include "core/program/formula.h"

namespace zooparity {
namespace {

using Site = ProgramWriter::Site;

constexpr double kBeta1 = 0.9, kBeta2 = 0.999, kEpsilon = 1e-8;
constexpr const char* kAdam = "adam";
// For what belongs to no layer of the model.
constexpr const char* kOptimizerLayer = "(optimizer)";

Site WithFormula(const std::string& layer, const std::string& formula) {
  Site site{layer, kAdam};
  site.attributes.set_formula(formula);
  return site;
}

// Of x0, with the weight `beta`, and of `newest`.
std::string Average(double beta, const char* newest) {
  return absl::StrCat("x0 ", NumberWord(beta), " * ", newest, " ", NumberWord(1 - beta), " * +");
}

}  // namespace

void OptimizerWriter::Update(const std::string& layer, const Parameter& parameter, TensorId weight,
                             TensorId gradient) {
  if (options_.optimizer == Optimizer::kSgd) return WriteSgd(layer, parameter, weight, gradient);
  WriteAdam(layer, parameter, weight, gradient);
}

TensorId OptimizerWriter::NewState(const std::string& layer, const std::string& name,
                                   const Shape& shape) {
  return writer_.Given({layer, v1::PHASE_UNSPECIFIED, name}, shape, ORIGIN_STATE);
}

void OptimizerWriter::WriteSgd(const std::string& layer, const Parameter& parameter,
                               TensorId weight, TensorId gradient) {
  const Site site{layer, "sgd"};
  const double rate = options_.learning_rate * parameter.rate_factor;
  const double decay = options_.weight_decay * parameter.decay_factor;
  if (options_.momentum == 0) {
    writer_.Update(site, {{1, weight}, {-rate, gradient}, {-rate * decay, weight}});
    return;
  }
  const TensorId velocity = NewState(layer, parameter.name + "_momentum", parameter.shape);
  const TensorId next_velocity =
      writer_.Update(site, {{options_.momentum, velocity}, {1, gradient}, {decay, weight}});
  writer_.Update(site, {{1, weight}, {-rate, next_velocity}});
}

// The same average of nothing but ones is 1 - beta^t, so the program needs no count of its steps.
TensorId OptimizerWriter::WriteCorrection(const std::string& name, double beta, size_t rank) {
  const Shape shape(rank, 1);
  const std::string suffix = absl::StrCat("_of_rank", rank);
  const TensorId bias = writer_.Update(WithFormula(kOptimizerLayer, Average(beta, "1")), FORMULA,
                                       {NewState(kOptimizerLayer, name + "_bias" + suffix, shape)});
  return writer_.Write(WithFormula(kOptimizerLayer, "1 x0 /"), FORMULA, {bias},
                       {{v1::PHASE_UPDATE, name + "_correction" + suffix, shape}})[0];
}

void OptimizerWriter::WriteAdam(const std::string& layer, const Parameter& parameter,
                                TensorId weight, TensorId gradient) {
  const Site site{layer, kAdam};
  const Shape& shape = parameter.shape;
  const double rate = options_.learning_rate * parameter.rate_factor;
  const double decay = options_.weight_decay * parameter.decay_factor;
  const bool is_decoupled = options_.optimizer == Optimizer::kAdamW;
  if (!corrections_.contains(shape.size())) {
    corrections_[shape.size()] = {WriteCorrection("exp_avg", kBeta1, shape.size()),
                                  WriteCorrection("exp_avg_sq", kBeta2, shape.size())};
  }
  if (decay != 0 && !is_decoupled) {
    gradient = writer_.WeightedSum(site, v1::PHASE_UPDATE, parameter.name + "_decayed_gradient",
                                   {{1, gradient}, {decay, weight}});
  }
  const std::string first = parameter.name + "_exp_avg", second = first + "_sq";
  const TensorId mean =
      writer_.Update(site, {{kBeta1, NewState(layer, first, shape)}, {1 - kBeta1, gradient}});
  const TensorId square = writer_.Update(WithFormula(layer, Average(kBeta2, "x1 x1 *")), FORMULA,
                                         {NewState(layer, second, shape), gradient});
  const auto corrected = [&](const std::string& name, TensorId average, TensorId factor) {
    return writer_.Write(site, MULTIPLY, {average, factor},
                         {{v1::PHASE_UPDATE, name + "_corrected", shape}})[0];
  };
  const Corrections& factors = corrections_.at(shape.size());
  const std::string formula =
      absl::StrCat("x0 ", NumberWord(is_decoupled ? 1 - rate * decay : 1), " * x1 x2 sqrt ",
                   NumberWord(kEpsilon), " + / ", NumberWord(rate), " * -");
  writer_.Update(
      WithFormula(layer, formula), FORMULA,
      {weight, corrected(first, mean, factors.first), corrected(second, square, factors.second)});
}

}  // namespace zooparity
