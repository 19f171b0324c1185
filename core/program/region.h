#ifndef ZOOPARITY_CORE_PROGRAM_REGION_H_
#define ZOOPARITY_CORE_PROGRAM_REGION_H_

#include <optional>

#include "absl/status/status.h"
#include "core/program/formula.h"
#include "core/program/program.h"
#include "core/program/shape.h"

// The words of the message Region. docs/reference/formats.md describes each.

namespace zooparity {

struct RegionWord {
  enum class Kind : uint8_t {
    kInput,
    kNumber,
    // Element by element.
    kOfFormula,
    kTanh,
    kSigmoid,
    kLog1p,
    kExpm1,
    kFloor,
    kIsNan,
    kRound,
    kEither,
    // Movement.
    kView,
    kPlace,
    kTake,
    kPut,
    // Reductions.
    kAddAt,
    kSum,
    kLargest,
  };

  Kind kind;
  int arity = 0;
  // For kOfFormula.
  Word::Kind of_formula = Word::Kind::kNumber;
};

std::optional<RegionWord> FindRegionWord(absl::string_view text);

inline Shape ShapeOf(const Region::Node& node) {
  return {node.shape().begin(), node.shape().end()};
}

// Refuses a region that could not be worked out, or that has a node of more than `most_elements`.
// The operation's inputs and outputs must be tensors of the program.
absl::Status CheckRegion(const Program& program, const Operation& operation, double most_elements);

// For each node, the last one that reads it; for a result, the number of nodes.
std::vector<int> LastReaders(const Region& region);

// The most elements that have to be held at once, if each node is let go after its last reader.
int64_t PeakElements(const Region& region);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_REGION_H_
