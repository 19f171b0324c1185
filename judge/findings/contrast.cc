#include "judge/findings/contrast.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "judge/executors/cpu/task_pool.h"

namespace zooparity {
namespace {

// One tensor, as each of the two has it.
struct Pair {
  Values a;
  Values b;
};

struct Squares {
  void Add(const Pair& pair) {
    for (size_t i = 0; i < pair.a.size(); ++i) {
      a += pair.a[i] * pair.a[i];
      b += pair.b[i] * pair.b[i];
      difference += (pair.a[i] - pair.b[i]) * (pair.a[i] - pair.b[i]);
    }
  }
  double RelativeL2() const { return difference == 0 ? 0 : std::sqrt(difference / std::max(a, b)); }

  double a = 0, b = 0, difference = 0;
};

Squares SquaresOf(const Pair& pair) {
  Squares squares;
  squares.Add(pair);
  return squares;
}

struct Choices {
  void Flip(double distance_from_tie, std::initializer_list<int64_t> inputs) {
    ++flipped;
    margin = std::max(margin, distance_from_tie);
    elements.insert(elements.end(), inputs);
  }

  int64_t flipped = 0;
  double margin = 0;
  // The inputs whose gradient the flips reroute.
  std::vector<int64_t> elements;
};

Choices FlippedRelus(const Pair& x) {
  Choices choices;
  for (int64_t i = 0; i < std::ssize(x.a); ++i) {
    if ((x.a[i] > 0) != (x.b[i] > 0))
      choices.Flip(std::max(std::abs(x.a[i]), std::abs(x.b[i])), {i});
  }
  return choices;
}

// A tie on either side leaves the choice free, and so is no flip.
Choices FlippedMaxima(const Pair& x, const Slides& window, const Nchw& in, const Nchw& out) {
  Choices choices;
  for (int64_t k = 0; k < out.n * out.c * out.pixels(); ++k) {
    int64_t a = -1, b = -1;
    window.ForEachUnder(k % out.pixels(), in, out, [&](int64_t pixel, int64_t /*tap*/) {
      const int64_t i = in.Index(0, k / out.pixels()) + pixel;
      if (a < 0 || x.a[i] > x.a[a]) a = i;
      if (b < 0 || x.b[i] > x.b[b]) b = i;
    });
    if (x.a[a] > x.a[b] && x.b[b] > x.b[a])
      choices.Flip(std::max(x.a[a] - x.a[b], x.b[b] - x.b[a]), {a, b});
  }
  return choices;
}

class Contraster {
 public:
  Contraster(const Recording& a, const Recording& b) : a_(a), b_(b) {
    for (const Operation& operation : b.program().operations())
      makers_[operation.outputs(0)] = &operation;
  }

  // Both are empty for a tensor that only one has, since the other fuses it away or casts nothing.
  Pair Read(TensorId id) const {
    const std::optional<TensorId> match = b_.Counterpart(a_.tensor(id));
    return match ? Pair{a_.ReadUnscaled(id), b_.ReadUnscaled(*match)} : Pair();
  }

  Pair ReadLogits() const {
    if (!a_.program().has_logits() || !b_.program().has_logits()) return {};
    return ReadAlike(a_.program().logits(), b_.program().logits());
  }

  v1::Flips FlipsOf(int index) const {
    const Operation& operation = a_.program().operations(index);
    const Shape out = ShapeOf(a_.tensor(operation.outputs(0)));
    const Pair x = ReadInput(operation, 0);
    if (x.a.empty()) return {};
    Choices choices = operation.opcode() == RELU
                          ? FlippedRelus(x)
                          : FlippedMaxima(x, Slides::Of(operation),
                                          Nchw(ShapeOf(a_.tensor(operation.inputs(0)))), Nchw(out));
    v1::Flips flips;
    flips.set_layer(operation.layer());
    flips.set_op(operation.family());
    flips.set_flipped(choices.flipped);
    flips.set_choices(ElementCount(out));
    if (choices.flipped == 0) return flips;
    flips.set_margin(choices.margin / std::sqrt(SquaresOf(x).a / static_cast<double>(x.a.size())));
    for (const Operation& backward : a_.program().operations()) {
      if (backward.has_forward() ? backward.forward() == index : Reverses(backward, operation))
        AddGradients(backward, choices.elements, flips);
    }
    return flips;
  }

 private:
  Pair ReadAlike(TensorId a, TensorId b) const {
    if (ShapeOf(a_.tensor(a)) != ShapeOf(b_.tensor(b))) return {};
    return {a_.ReadUnscaled(a), b_.ReadUnscaled(b)};
  }

  // A view in a trace has no name, and is found as the same input of the same operation.
  Pair ReadInput(const Operation& operation, int place) const {
    const TensorId id = operation.inputs(place);
    if (a_.tensor(id).origin() != ORIGIN_VIEW) return Read(id);
    const std::optional<TensorId> output = b_.Counterpart(a_.tensor(operation.outputs(0)));
    const auto other = output ? makers_.find(*output) : makers_.end();
    if (other == makers_.end() || place >= other->second->inputs_size()) return {};
    return ReadAlike(id, other->second->inputs(place));
  }

  TensorId BaseOf(TensorId id) const {
    return a_.tensor(id).origin() == ORIGIN_VIEW ? a_.tensor(id).base() : id;
  }

  // A trace does not link the two passes. A gradient reads its forward operation's input or output.
  bool Reverses(const Operation& backward, const Operation& forward) const {
    if (backward.layer() != forward.layer() || backward.family() != forward.family() ||
        backward.inputs_size() < 2 ||
        ShapeOf(a_.tensor(backward.outputs(0))) != ShapeOf(a_.tensor(forward.inputs(0))))
      return false;
    const TensorId read = BaseOf(backward.inputs(0));
    return read == forward.outputs(0) || read == BaseOf(forward.inputs(0));
  }

  void AddGradients(const Operation& backward, std::vector<int64_t> elements,
                    v1::Flips& flips) const {
    flips.set_gradient_in(SquaresOf(ReadInput(backward, backward.inputs_size() - 1)).RelativeL2());
    const Pair dx = Read(backward.outputs(0));
    if (dx.a.empty()) return;
    const Squares all = SquaresOf(dx);
    flips.set_gradient_out(all.RelativeL2());
    std::ranges::sort(elements);
    elements.erase(std::unique(elements.begin(), elements.end()), elements.end());
    double at_flips = 0;
    for (const int64_t i : elements) at_flips += (dx.a[i] - dx.b[i]) * (dx.a[i] - dx.b[i]);
    flips.set_share(at_flips == 0 ? 0 : at_flips / all.difference);
  }

  const Recording& a_;
  const Recording& b_;
  // The operations of `b_`, by their first output.
  std::map<TensorId, const Operation*> makers_;
};

int64_t CountChangedPredictions(const Pair& logits, int64_t classes) {
  int64_t changed = 0;
  for (int64_t first = 0; first < std::ssize(logits.a); first += classes) {
    const auto predicted = [&](const Values& all) {
      return std::max_element(all.begin() + first, all.begin() + first + classes) - all.begin();
    };
    changed += predicted(logits.a) != predicted(logits.b);
  }
  return changed;
}

}  // namespace

v1::Contrast ContrastOf(const Recording& recording, const Recording& against, bool list_flips) {
  const Program& program = recording.program();
  const Contraster contraster(recording, against);
  v1::Contrast contrast;
  const Pair logits = contraster.ReadLogits();
  contrast.set_logits_relative_l2(SquaresOf(logits).RelativeL2());
  if (recording.Find(LabelsKey())) {
    contrast.set_changed_predictions(
        CountChangedPredictions(logits, program.tensors(program.logits()).shape(1)));
  }

  Squares gradients;
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    const Tensor& tensor = recording.tensor(id);
    if (tensor.phase() == v1::PHASE_BACKWARD_WEIGHTS && tensor.origin() != ORIGIN_VIEW)
      gradients.Add(contraster.Read(id));
  }
  contrast.set_gradients_relative_l2(gradients.RelativeL2());

  std::vector<v1::Flips> layers(program.operations_size());
  std::vector<Task> tasks;
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    if (operation.opcode() != RELU && operation.opcode() != MAX_POOL) continue;
    tasks.push_back({8 * std::ssize(recording.Buffer(operation.inputs(0))),
                     [&, index] { layers[index] = contraster.FlipsOf(index); }});
  }
  RunTasks(std::move(tasks), [](int64_t /*done*/, int64_t /*total*/) {});
  for (int index = 0; index < program.operations_size(); ++index) {
    const int64_t flipped = layers[index].flipped();
    if (flipped == 0) continue;
    if (program.operations(index).opcode() == RELU) {
      contrast.set_flipped_relus(contrast.flipped_relus() + flipped);
    } else {
      contrast.set_flipped_maxima(contrast.flipped_maxima() + flipped);
    }
    if (list_flips) *contrast.add_flips() = std::move(layers[index]);
  }
  return contrast;
}

}  // namespace zooparity
