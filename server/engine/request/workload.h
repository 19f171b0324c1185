#ifndef ZOOPARITY_SERVER_ENGINE_REQUEST_WORKLOAD_H_
#define ZOOPARITY_SERVER_ENGINE_REQUEST_WORKLOAD_H_

#include <optional>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "models/formats/tensors/array.h"
#include "models/graph/graph.h"
#include "zooparity/v1/report.pb.h"

// The model and the data that a request names.

namespace zooparity {

struct LoadedModel {
  // With every default, those that the files decide among them.
  v1::Comparison request;
  Graph graph;
  // Of the first input, as the model's file has it.
  Shape input;
  // If the data are a file of tensors. Those of the inputs are in the graph.
  std::optional<Array> labels;
  // See v1.Report.
  std::vector<std::string> notes;
};

// Whether `model` is meant as a path, and not as a name of the zoo.
bool IsModelFile(const std::string& model, const Files& files);

// `request` is as the client gave it, but has a seed and has passed CheckRanges.
absl::StatusOr<LoadedModel> LoadModel(const v1::Comparison& request, const Files& files);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_REQUEST_WORKLOAD_H_
