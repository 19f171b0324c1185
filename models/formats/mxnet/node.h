#ifndef ZOOPARITY_MODELS_FORMATS_MXNET_NODE_H_
#define ZOOPARITY_MODELS_FORMATS_MXNET_NODE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace zooparity {

// A node of a symbol file.
struct MxnetNode {
  bool is_variable() const { return op == "null"; }

  // An attribute that does not read as its type is remembered in `problem`, and gives `otherwise`.
  std::string Text(const std::string& key, const std::string& otherwise) const;
  bool Flag(const std::string& key, bool otherwise) const;
  double Float(const std::string& key, double otherwise) const;
  int64_t Int(const std::string& key, int64_t otherwise) const;
  // "(3, 3)" or "[3,3]". An empty tuple gives `otherwise` too.
  std::vector<int64_t> Ints(const std::string& key, std::vector<int64_t> otherwise = {}) const;

  std::string op;
  std::string name;
  std::map<std::string, std::string> attributes;
  // Indices of nodes before it.
  std::vector<int64_t> inputs;
  // It reads an output of a node other than the first.
  bool reads_side_output = false;
  mutable absl::Status problem;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_MXNET_NODE_H_
