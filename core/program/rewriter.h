#ifndef ZOOPARITY_CORE_PROGRAM_REWRITER_H_
#define ZOOPARITY_CORE_PROGRAM_REWRITER_H_

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "core/program/program.h"

namespace zooparity {

// Changes a step. Until Finish, operations and tensors keep the indices that they had.
class Rewriter {
 public:
  explicit Rewriter(Program step) : program_(std::move(step)) {}

  Program& program() { return program_; }

  // A computed one, of the shape and type of `like`.
  TensorId AddTensor(const TensorKey& key, TensorId like);

  void InsertBefore(int index, Operation operation) {
    inserted_[index].push_back(std::move(operation));
  }
  void Remove(int index) { replaced_[index].reset(); }
  void Replace(int index, Operation operation) { replaced_[index] = std::move(operation); }

  // Drops the results that nothing computes any more. A backward operation loses its link to a
  // forward one that has changed, unless it is a replacement itself.
  Program Finish() &&;

 private:
  void RewriteOperations();
  void DropUnusedTensors();

  Program program_;
  std::map<int, std::vector<Operation>> inserted_;
  std::map<int, std::optional<Operation>> replaced_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_REWRITER_H_
