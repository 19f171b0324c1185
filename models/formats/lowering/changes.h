#ifndef ZOOPARITY_MODELS_FORMATS_LOWERING_CHANGES_H_
#define ZOOPARITY_MODELS_FORMATS_LOWERING_CHANGES_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "models/formats/tensors/array.h"

namespace zooparity {

// What takes the place of minus infinity in a mask. Three such masks can still be added.
inline constexpr double kMinusInfinity = -1e38;
// It parts that, however rounded, from the half of it that stands for the lowest float.
inline constexpr double kAboveMinusInfinity = 0.75 * kMinusInfinity;

// Where a model is run in another form than its file has, or in one that the file leaves open.
class Changes {
 public:
  enum class Kind {
    // Of weights.
    kMerged,
    kUntied,
    kFolded,
    kMaybeBuffer,
    kMaybeParameter,
    kParameterHeld,
    kPartlyHeld,
    kAbsent,
    // Of layers.
    kBatchStatistics,
    kGlobalStatistics,
    kLossOptions,
    kDropoutOff,
    kHugeMask,
  };

  // `name` is that of the weight or the layer.
  void Add(Kind kind, const std::string& name) { names_[kind].insert(name); }
  // The file stores or computes something in this type.
  void AddType(DataType type) { types_.insert(type); }

  // Sentences for v1.Report.notes, of those changes that bear on a step of this kind.
  std::vector<std::string> Notes(bool training) const;

 private:
  std::map<Kind, std::set<std::string>> names_;
  std::set<DataType> types_;
};

// The same for a file of weights, or for one of a batch.
std::vector<std::string> NotesOnWeights(const Arrays& weights);
std::vector<std::string> NotesOnBatch(const Arrays& tensors);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_LOWERING_CHANGES_H_
