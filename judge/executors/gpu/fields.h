#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_FIELDS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_FIELDS_H_

#include <cstddef>
#include <tuple>
#include <utility>

#include "judge/executors/gpu/operand.h"

// On the GPU a field is a function of a row and a column. It is compiled into the kernel that uses
// it, so its values are never stored.

namespace zooparity::gpu_audit {

// function(the operands' elements...).
template <typename Value, typename Function, typename... Readers>
struct Mapped {
  ZOOPARITY_KERNEL Value operator()(int row, int column) const {
    return At(row, column, std::index_sequence_for<Readers...>());
  }

  template <size_t... kIndex>
  ZOOPARITY_KERNEL Value At(int row, int column, std::index_sequence<kIndex...> /*indices*/) const {
    return function(std::get<kIndex>(readers)(row, column)...);
  }

  std::tuple<Readers...> readers;
  Function function;
};

// One channel of a table.
struct Column {
  const float* first;
  int64_t stride;
};

struct ColumnReader {
  ZOOPARITY_HOST_DEVICE double operator()(int row, int c) const {
    return columns[c].first[row * columns[c].stride];
  }

  const Column* columns;
};

// The fold over each pixel's links.
template <typename Step, typename Finish, typename... Readers>
struct Folded {
  ZOOPARITY_KERNEL audit::BoundedValue operator()(int row, int c) const {
    return At(row, c, std::index_sequence_for<Readers...>());
  }

  template <size_t... kIndex>
  ZOOPARITY_KERNEL audit::BoundedValue At(int row, int c,
                                          std::index_sequence<kIndex...> /*indices*/) const {
    audit::Pair pair = start;
    const int pixel = row % own_pixels;
    windows.ForEachLinked(direction, row, [&](int other, int /*tap*/) {
      pair = step(pair, audit::Link{pixel, other % other_pixels},
                  std::get<kIndex>(readers)(other, c)...);
    });
    return finish(pair, pixel);
  }

  std::tuple<Readers...> readers;
  Windows windows;
  audit::Direction direction;
  int own_pixels, other_pixels;
  audit::Pair start;
  Step step;
  Finish finish;
};

// The stack of one element. Its top stays in registers, so a short program needs no memory.
class ElementStack {
 public:
  // A deeper program stays inside the stack's memory, but gives a wrong result.
  static constexpr int kDepth = 16;

  // `below` has room for kDepth values.
  ZOOPARITY_KERNEL ElementStack(const Reader<float>* operands, int row, int column,
                                audit::BoundedValue* below)
      : operands_(operands), row_(row), column_(column), below_(below) {}

  ZOOPARITY_KERNEL audit::BoundedValue top() const { return top_; }

  ZOOPARITY_KERNEL void Push(audit::BoundedValue value) {
    below_[size_++ % kDepth] = top_;
    top_ = value;
  }
  ZOOPARITY_KERNEL void Load(int operand) { Push({operands_[operand](row_, column_), 0}); }

  template <typename Function>
  ZOOPARITY_KERNEL void Fold(int operand, Function function) {
    top_ = function(top_, operands_[operand](row_, column_));
  }
  template <typename Function>
  ZOOPARITY_KERNEL void Unary(Function function) {
    top_ = function(top_);
  }
  template <typename Function>
  ZOOPARITY_KERNEL void Binary(Function function) {
    top_ = function(Pop(), top_);
  }
  template <typename Function>
  ZOOPARITY_KERNEL void Ternary(Function function) {
    const audit::BoundedValue second = Pop(), first = Pop();
    top_ = function(first, second, top_);
  }

 private:
  ZOOPARITY_KERNEL audit::BoundedValue Pop() { return below_[--size_ % kDepth]; }

  const Reader<float>* operands_;
  int row_, column_;
  unsigned size_ = 0;
  audit::BoundedValue top_{};
  audit::BoundedValue* below_;
};

template <typename Code>
struct Interpreter {
  ZOOPARITY_KERNEL audit::BoundedValue operator()(int row, int column) const {
    audit::BoundedValue below[ElementStack::kDepth];
    ElementStack stack(operands, row, column, below);
    code(stack);
    return stack.top();
  }

  const Reader<float>* operands;
  Code code;
};

template <typename Field>
struct ExactPart {
  ZOOPARITY_KERNEL double operator()(int row, int column) const { return field(row, column).exact; }

  Field field;
};

// The terms of one long sum for each column of a frame.
template <typename Term>
struct FramedTerms {
  Frame frame;
  Term term;
};

// A channels-last copy of term(row, channel).
template <typename Element, typename Term>
Strided<Element> Store(Chain& chain, const Nchw& shape, DataType type, Term term) {
  const int64_t size = ElementCount(shape.axes());
  const auto channels = static_cast<int>(shape.c);
  auto* const values = chain.Scratch<Element>(size);
  chain.ForEach(size, [=] ZOOPARITY_KERNEL(int i) {
    values[i] = static_cast<Element>(term(i / channels, i % channels));
  });
  return Strided<Element>::ChannelsLast(values, shape, type);
}

// kernel(row, column) as a kernel.
template <typename Kernel>
struct ByRows {
  ZOOPARITY_KERNEL void operator()(int thread) const { kernel(thread / columns, thread % columns); }

  int columns;
  Kernel kernel;
};

// f(sum, position) as a term(row, column).
template <typename Function>
struct Swapped {
  ZOOPARITY_KERNEL double operator()(int row, int column) const { return function(column, row); }

  Function function;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_FIELDS_H_
