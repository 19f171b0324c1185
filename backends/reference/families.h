#ifndef ZOOPARITY_BACKENDS_REFERENCE_FAMILIES_H_
#define ZOOPARITY_BACKENDS_REFERENCE_FAMILIES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "backends/worker/kernel_table.h"

// The reference is the specification of each operation: fp64, row-major, and nothing but loops.

namespace zooparity::reference {

template <typename Element>
struct Array {
  Element& operator[](int64_t index) const { return values[index]; }
  Element& operator()(int64_t n, int64_t c, int64_t h = 0, int64_t w = 0) const {
    return values[shape.Index(n, c, h, w)];
  }
  int64_t size() const { return std::ssize(values); }

  Nchw shape;
  std::span<Element> values;
};

using Input = Array<const double>;
using Output = Array<double>;

// The operands of one operation, in the order that program.proto gives. Outputs start as zeros.
struct Call {
  const Operation& operation;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::span<const int32_t> labels;
};

using Table = KernelTable<void(const Call&)>;

void AddActivations(Table& table);
void AddAttention(Table& table);
void AddBatchNorm(Table& table);
void AddBroadcasts(Table& table);
void AddConvolutions(Table& table);
void AddEmbeddings(Table& table);
void AddFormulas(Table& table);
void AddFusions(Table& table);
void AddGroupNorms(Table& table);
void AddLosses(Table& table);
void AddLrn(Table& table);
void AddMatrixProducts(Table& table);
void AddMovements(Table& table);
void AddPooling(Table& table);
void AddResampling(Table& table);
void AddSoftmax(Table& table);
void AddSums(Table& table);

// Of every family.
const Table& AllKernels();

}  // namespace zooparity::reference

#endif  // ZOOPARITY_BACKENDS_REFERENCE_FAMILIES_H_
