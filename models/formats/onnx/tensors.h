#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_TENSORS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_TENSORS_H_

#include <filesystem>
#include <map>
#include <string>

#include "core/base/files.h"
#include "models/formats/tensors/array.h"
#include "onnx.pb.h"

namespace zooparity {

absl::StatusOr<DataType> DataTypeOf(int onnx_type);
bool IsFloatingPoint(int onnx_type);

// Reads the tensors of one model, from its own bytes or from the files beside it.
class OnnxTensors {
 public:
  // `files` must outlive it.
  OnnxTensors(std::filesystem::path model, const Files& files)
      : model_(std::move(model)), files_(files) {}

  absl::StatusOr<Array> Read(const onnx::TensorProto& tensor, Allowance& allowance);

 private:
  absl::StatusOr<const File*> OpenExternal(const std::string& location);
  absl::StatusOr<Array> ReadExternal(const onnx::TensorProto& tensor, DataType type,
                                     const Shape& shape, Allowance& allowance);

  const std::filesystem::path model_;
  const Files& files_;
  // The last one alone, since a model may have a file for each tensor.
  std::string open_location_;
  std::optional<File> open_file_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_TENSORS_H_
