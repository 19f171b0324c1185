#include "backends/faults/fault_request.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "backends/faults/fault_kind.h"
#include "core/base/key_values.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

std::optional<std::string> Take(KeyValues& request, const std::string& key) {
  auto entry = request.values.extract(key);
  return entry.empty() ? std::nullopt : std::optional(entry.mapped());
}

absl::StatusOr<int> ParseIndex(const std::string& key, const std::string& text, int count) {
  int index = 0;
  if (absl::SimpleAtoi(text, &index) && index >= 0 && index < count) return index;
  return absl::InvalidArgumentError(
      absl::StrCat("a fault's ", key, " must be from 0 to ", count - 1, ", not '", text, "'"));
}

absl::StatusOr<double> TakeNumber(KeyValues& request, const std::string& key, double number) {
  const std::optional<std::string> text = Take(request, key);
  if (!text || (absl::SimpleAtod(*text, &number) && std::isfinite(number))) return number;
  return absl::InvalidArgumentError(
      absl::StrCat("a fault's ", key, " must be a number, not '", *text, "'"));
}

std::string PhaseAndTensor(const Place& place) {
  return absl::StrCat("phase=", Name(place.tensor().phase()), ",tensor=", place.tensor().name());
}

// What shows in fp32 would be rounded away in 16 bits.
double DefaultFactor(const FaultKind& kind, const Place& place) {
  const DataType type = place.tensor().type();
  if (!IsNarrow(type)) return kind.default_factor;
  const double harmless = std::floor(kind.default_factor);
  return harmless + (kind.default_factor - harmless) * FormatOf(type).unit() / 0x1p-14;
}

absl::StatusOr<Place> Locate(const FaultKind& kind, const Program& program, KeyValues& request) {
  std::vector<Place> places = kind.PlacesIn(program);
  if (places.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        kind.name, " has no place in this model and mode; ",
        "--model every_layer has one for each kind, for wrong-mode with --mode inference"));
  }
  if (const std::optional<std::string> layer = Take(request, "layer")) {
    const std::string example = places.front().operation().layer();
    const auto is_of_layer = [&](const Operation& operation) {
      return operation.layer() == *layer ||
             std::ranges::count(operation.fused_layers(), *layer) > 0;
    };
    std::erase_if(places, [&](const Place& place) { return !is_of_layer(place.operation()); });
    if (std::ranges::none_of(program.operations(), is_of_layer)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the model has no layer '", *layer,
                       "' that computes something, to plant a fault in; `zooparity models NAME` "
                       "lists its layers"));
    }
    if (places.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat(kind.name, " has no place in layer ", *layer, "; it has one in ", example));
    }
  }
  std::ranges::stable_partition(places, [](const Place& place) {
    return place.operation().opcode() != CAST && place.operation().opcode() != FOLD_BATCH_NORM;
  });
  std::ranges::stable_partition(places, [](const Place& place) {
    return place.operation().family().starts_with("convolution");
  });

  const std::optional<std::string> phase = Take(request, "phase"), name = Take(request, "tensor");
  std::vector<std::string> others;
  for (const Place& place : places) {
    const Tensor& tensor = place.tensor();
    if ((!phase || absl::StrReplaceAll(*phase, {{"-", "_"}}) == Name(tensor.phase())) &&
        name.value_or(tensor.name()) == tensor.name()) {
      return place;
    }
    if (tensor.layer() == places.front().tensor().layer()) others.push_back(PhaseAndTensor(place));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("layer ", places.front().tensor().layer(), " computes no ",
                   name.value_or("tensor"), phase ? " in phase '" + *phase + "'" : "", " that ",
                   kind.name, " fits; it has ", absl::StrJoin(others, "; ")));
}

}  // namespace

absl::StatusOr<PlantedFault> ParseFault(const std::string& text,
                                        std::span<const Program* const> programs,
                                        const v1::Comparison& request) {
  ASSIGN_OR_RETURN(KeyValues given, ParseKeyValues(text));
  ASSIGN_OR_RETURN(const FaultKind* kind, FindFaultKind(given.name));
  PlantedFault planted{.side = request.backends_size() - 1};
  wire::Fault& fault = planted.fault;
  fault.set_kind(kind->name);
  if (const auto side = Take(given, "side")) {
    ASSIGN_OR_RETURN(planted.side, ParseIndex("side", *side, request.backends_size()));
  }
  if (const auto step = Take(given, "step")) {
    ASSIGN_OR_RETURN(const int index, ParseIndex("step", *step, request.steps()));
    fault.set_step(index);
  }
  if (kind->default_factor == 0 && given.values.contains("factor")) {
    return absl::InvalidArgumentError(absl::StrCat(kind->name, " takes no factor"));
  }
  const Program& program = *programs[planted.side];
  ASSIGN_OR_RETURN(const Place place, Locate(*kind, program, given));
  ASSIGN_OR_RETURN(const double factor, TakeNumber(given, "factor", DefaultFactor(*kind, place)));
  fault.set_factor(factor);
  ASSIGN_OR_RETURN(const double rate, TakeNumber(given, "rate", 1));
  if (rate <= 0 || rate > 1)
    return absl::InvalidArgumentError("a fault's rate must be above 0 and at most 1");
  fault.set_rate(rate);
  fault.set_operation(place.index);
  fault.set_output(place.output);
  // Faults in different places must not strike in step with each other.
  fault.set_seed(request.seed() + place.index +
                 static_cast<uint64_t>(planted.side) * program.operations_size());
  if (!given.values.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a fault has no key '", given.values.begin()->first,
                     "'; the keys are side, layer, phase, tensor, step, factor, rate"));
  }
  return planted;
}

std::string FaultForExcerpt(const wire::Fault& fault, const Program& program) {
  std::string text = absl::StrCat(fault.kind(), ":",
                                  PhaseAndTensor({&program, fault.operation(), fault.output()}));
  if (FindFaultKind(fault.kind()).value()->default_factor != 0)
    absl::StrAppendFormat(&text, ",factor=%.15g", fault.factor());
  if (fault.rate() < 1) absl::StrAppendFormat(&text, ",rate=%.15g", fault.rate());
  return text;
}

}  // namespace zooparity
