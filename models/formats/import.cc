#include "models/formats/import.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/mxnet/import.h"
#include "models/formats/onnx/import.h"
#include "models/formats/tensors/tensor_files.h"

namespace zooparity {
namespace {

// In any of Unicode's encodings.
bool BeginsAsJson(const std::string& start) {
  const size_t first = start.find_first_not_of(std::string(" \t\r\n\xEF\xBB\xBF\xFE\xFF\0", 10));
  return first != std::string::npos && start[first] == '{';
}

absl::StatusOr<ImportedModel> ImportByContents(const File& file, const Files& files,
                                               const ImportOptions& options) {
  ASSIGN_OR_RETURN(const std::string start, file.Read(0, 256));
  if (IsSafetensors(file) || start.starts_with(std::string("\x12\x01\0\0", 4))) {
    return Refusal(
        "holds weights and no model; give it as --weights, with a model of the zoo or a symbol "
        "file");
  }
  if (start.starts_with("PK\x03\x04") || start.starts_with("\x80")) {
    return Refusal(
        "is a zip file or a pickle, as PyTorch saves them; export the model with "
        "torch.onnx.export");
  }
  return BeginsAsJson(start) || file.name().ends_with(".json") ? ImportMxnet(file, options)
                                                               : ImportOnnx(file, files, options);
}

}  // namespace

absl::StatusOr<ImportedModel> ImportModel(const File& file, const Files& files,
                                          const ImportOptions& options) {
  absl::StatusOr<ImportedModel> model = ImportByContents(file, files, options);
  if (model.ok() || absl::StartsWith(model.status().message(), file.name() + ": ")) return model;
  return At(file.name(), model.status());
}

std::optional<std::filesystem::path> FindMxnetWeights(const std::filesystem::path& symbol,
                                                      const Files& files) {
  const std::string name = symbol.filename();
  absl::string_view prefix = name;
  if (!absl::ConsumeSuffix(&prefix, "symbol.json")) return std::nullopt;
  std::map<uint64_t, std::string> epochs;
  for (const std::string& other : files.Beside(symbol)) {
    absl::string_view number = other;
    uint64_t epoch = 0;
    if (absl::ConsumePrefix(&number, prefix) && absl::ConsumeSuffix(&number, ".params") &&
        absl::SimpleAtoi(number, &epoch))
      epochs[epoch] = other;
  }
  return epochs.empty() ? std::nullopt
                        : std::optional(symbol.parent_path() / epochs.rbegin()->second);
}

}  // namespace zooparity
