#include "backends/faults/fault_request.h"

#include <cmath>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "proto/key_values.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

std::optional<std::string> Take(KeyValues& request, const std::string& key) {
  auto entry = request.values.extract(key);
  return entry.empty() ? std::nullopt : std::optional(entry.mapped());
}

absl::StatusOr<wire::Fault::Kind> ParseKind(const std::string& text) {
  std::vector<std::string> names;
  for (int number = 1; number <= wire::Fault::Kind_MAX; ++number) {
    const auto kind = static_cast<wire::Fault::Kind>(number);
    names.push_back(
        absl::StrReplaceAll(absl::AsciiStrToLower(wire::Fault::Kind_Name(kind)), {{"_", "-"}}));
    if (names.back() == text) return kind;
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown kind of fault '", text,
                                                 "'; the kinds are ", absl::StrJoin(names, ", ")));
}

absl::StatusOr<int> ParseIndex(const std::string& key, const std::string& text, int count) {
  int index = 0;
  if (absl::SimpleAtoi(text, &index) && index >= 0 && index < count) return index;
  return absl::InvalidArgumentError(
      absl::StrCat("a fault's ", key, " must be from 0 to ", count - 1, ", not '", text, "'"));
}

absl::StatusOr<double> ParseFactor(const std::string& text) {
  double factor = 0;
  if (absl::SimpleAtod(text, &factor) && std::isfinite(factor)) return factor;
  return absl::InvalidArgumentError(
      absl::StrCat("a fault's factor must be a number, not '", text, "'"));
}

std::string FirstConvolution(const Program& program) {
  for (const Operation& operation : program.operations()) {
    if (operation.opcode() == CONVOLUTION) return operation.layer();
  }
  return program.operations(0).layer();
}

absl::Status Locate(const Program& program, KeyValues& request, wire::Fault& fault) {
  const std::string layer = Take(request, "layer").value_or(FirstConvolution(program));
  const std::string phase =
      absl::StrReplaceAll(Take(request, "phase").value_or("forward"), {{"-", "_"}});
  const std::optional<std::string> name = Take(request, "tensor");

  std::vector<std::string> others;
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    if (operation.layer() != layer) continue;
    for (int output = 0; output < operation.outputs_size(); ++output) {
      const Tensor& tensor = program.tensors(operation.outputs(output));
      if (Name(tensor.phase()) == phase && name.value_or(tensor.name()) == tensor.name()) {
        fault.set_operation(index);
        fault.set_output(output);
        return absl::OkStatus();
      }
      others.push_back(absl::StrCat("phase=", Name(tensor.phase()), ",tensor=", tensor.name()));
    }
  }
  if (others.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the model has no layer '", layer,
                     "' to plant a fault in; `zooparity models NAME` lists them"));
  }
  return absl::InvalidArgumentError(absl::StrCat("layer ", layer, " computes no ",
                                                 name.value_or("tensor"), " in phase '", phase,
                                                 "'; it has ", absl::StrJoin(others, "; ")));
}

}  // namespace

absl::StatusOr<PlantedFault> ParseFault(const std::string& text, const Program& program, int sides,
                                        int steps) {
  ASSIGN_OR_RETURN(KeyValues request, ParseKeyValues(text));
  ASSIGN_OR_RETURN(const wire::Fault::Kind kind, ParseKind(request.name));
  PlantedFault planted{.side = sides - 1};
  planted.fault.set_kind(kind);
  if (const auto side = Take(request, "side")) {
    ASSIGN_OR_RETURN(planted.side, ParseIndex("side", *side, sides));
  }
  if (const auto step = Take(request, "step")) {
    ASSIGN_OR_RETURN(const int index, ParseIndex("step", *step, steps));
    planted.fault.set_step(index);
  }
  ASSIGN_OR_RETURN(
      const double factor,
      ParseFactor(
          Take(request, "factor").value_or(kind == wire::Fault::STRAY_ELEMENT ? "0.01" : "1.001")));
  planted.fault.set_factor(factor);
  RETURN_IF_ERROR(Locate(program, request, planted.fault));
  if (!request.values.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a fault has no key '", request.values.begin()->first,
                     "'; the keys are side, layer, phase, tensor, step, factor"));
  }
  return planted;
}

}  // namespace zooparity
