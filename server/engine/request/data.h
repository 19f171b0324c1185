#ifndef ZOOPARITY_SERVER_ENGINE_REQUEST_DATA_H_
#define ZOOPARITY_SERVER_ENGINE_REQUEST_DATA_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "server/engine/request/workload.h"

// What a model's first input and the labels hold in each step.

namespace zooparity {

// `labels` is empty for a model that needs none.
using FillBatch = std::function<absl::Status(uint64_t seed, int step, std::span<float> images,
                                             std::span<int32_t> labels)>;

struct ImageLayout {
  int64_t channels, height, width;
  bool channels_last;
};

// Empty unless the shape is a batch of gray or colour images.
std::optional<ImageLayout> ImageLayoutOf(const Shape& input);

// Whether the data file is safetensors, and not RecordIO.
bool HoldsTensors(const std::string& data, const Files& files);

// Refuses what is wrong with the data that the first seed reads. Adds to `notes`.
absl::StatusOr<FillBatch> OpenBatches(const LoadedModel& model, const Files& files,
                                      std::vector<std::string>& notes);

struct SelectedRecords {
  RecordSelection selection;
  // As Dataset::omission.
  std::string omission;
};

// A server that gets only some records cannot tell what their index leaves out. So the client
// uploads that sentence as a file of this name.
inline std::string OmissionPathFor(const std::string& data) { return data + ".omission"; }

// The records of the request's RecordIO file that its runs read; no more than `most`, or it is
// refused. The request has its defaults.
absl::StatusOr<SelectedRecords> SelectRecords(const v1::Comparison& request, const Files& files,
                                              int64_t most);

// For an input that is no image and has no given values. `name` is that of the random stream.
void SeedInput(const Node& input, uint64_t seed, const std::string& name, std::span<float> values);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_REQUEST_DATA_H_
