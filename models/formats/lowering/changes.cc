#include "models/formats/lowering/changes.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "models/formats/tensors/weights.h"

namespace zooparity {
namespace {

using Kind = Changes::Kind;

constexpr size_t kMostNames = 5;

// The names follow it.
const char* SentenceOf(Kind kind) {
  switch (kind) {
    case Kind::kMerged:
      return "Exporters merge tensors that hold the same constant, so these are untied, and each "
             "layer trains a copy of its own";
    case Kind::kUntied:
      return "These are shared in the file, but in a way that cannot be kept, so they are untied, "
             "and each layer updates a copy of its own";
    case Kind::kFolded:
      return "What the file computes from these weights alone is folded, and the result is trained "
             "in their place";
    case Kind::kMaybeBuffer:
      return "The file does not say whether these are buffers, and they are trained";
    case Kind::kMaybeParameter:
      return "The file does not say whether these are parameters, and as scalars, divisors or part "
             "of the input's preparation they are held fixed";
    case Kind::kParameterHeld:
      return "These are parameters in the file, but cannot be trained here, and are held fixed";
    case Kind::kPartlyHeld:
      return "These are trained, but also serve as a divisor, a limit or a part of something "
             "folded, and there they keep their first values";
    case Kind::kAbsent:
      return "The exporter has merged these parameters with equal tensors, folded them or dropped "
             "them, so they are not trained on their own";
    case Kind::kBatchStatistics:
      return "These batch norms were exported for inference, and are trained on each batch's own "
             "statistics";
    case Kind::kGlobalStatistics:
      return "These batch norms keep their stored statistics, as the file asks, and so run as "
             "products and sums and not on a batch norm kernel";
    case Kind::kLossOptions:
      return "The loss leaves out the grad_scale, use_ignore or smooth_alpha of these";
    case Kind::kHugeMask:
      return "These mask with minus infinity or the lowest float, and get -1e38 or half of that in "
             "its place, which can be audited";
    case Kind::kDropoutOff:
      break;
  }
  return "These drop in inference too in the file, and here they do not";
}

// `subject` ends in its verb.
void NoteTypes(const std::string& subject, const std::set<DataType>& types,
               std::vector<std::string>& notes) {
  std::vector<std::string> names;
  if (types.contains(DATA_TYPE_F16)) names.emplace_back("fp16");
  if (types.contains(DATA_TYPE_BF16)) names.emplace_back("bf16");
  if (types.contains(DATA_TYPE_F64)) names.emplace_back("fp64");
  if (names.empty()) return;
  const char* const verb = !types.contains(DATA_TYPE_F64) ? "widened"
                           : names.size() == 1            ? "rounded"
                                                          : "converted";
  notes.push_back(absl::StrCat(subject, " ", absl::StrJoin(names, " and "), ", which is ", verb,
                               " to fp32. Each side then computes in its own dtype."));
}

std::set<DataType> TypesOf(const Arrays& arrays) {
  std::set<DataType> types;
  for (const auto& [name, array] : arrays) types.insert(array.stored);
  return types;
}

}  // namespace

std::vector<std::string> Changes::Notes(bool training) const {
  std::vector<std::string> notes;
  NoteTypes("The model's file uses", types_, notes);
  for (const auto& [kind, names] : names_) {
    if (kind != Kind::kHugeMask && training == (kind == Kind::kDropoutOff)) continue;
    notes.push_back(absl::StrCat(SentenceOf(kind), ": ",
                                 Listed({names.begin(), names.end()}, kMostNames), "."));
  }
  return notes;
}

std::vector<std::string> NotesOnWeights(const Arrays& weights) {
  std::vector<std::string> notes, integral;
  NoteTypes("The file of weights holds", TypesOf(weights), notes);
  for (const auto& [name, array] : weights) {
    if (array.integral() && array.size() > 0 && !IsBookkeeping(name)) integral.push_back(name);
  }
  if (!integral.empty()) {
    notes.push_back(
        absl::StrCat("These weights are stored as integers, and become fp32 with no scale: ",
                     Listed(integral, kMostNames), "."));
  }
  return notes;
}

std::vector<std::string> NotesOnBatch(const Arrays& tensors) {
  std::vector<std::string> notes;
  NoteTypes("The file of data holds", TypesOf(tensors), notes);
  return notes;
}

}  // namespace zooparity
