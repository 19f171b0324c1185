#include "core/base/names.h"

#include <google/protobuf/stubs/common.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace zooparity {
namespace {

std::string Lowered(const std::string& constant, absl::string_view prefix) {
  return absl::AsciiStrToLower(absl::StripPrefix(constant, prefix));
}

}  // namespace

const char* ProjectVersion() { return ZOOPARITY_VERSION; }

std::string Name(v1::Phase phase) {
  return phase == v1::PHASE_UNSPECIFIED ? "input" : Lowered(Phase_Name(phase), "PHASE_");
}

std::string Name(v1::Mode mode) { return Lowered(Mode_Name(mode), "MODE_"); }

std::string Name(v1::Verdict verdict) { return Lowered(Verdict_Name(verdict), "VERDICT_"); }

std::string Name(v1::Gate gate) { return Lowered(Gate_Name(gate), "GATE_"); }

std::string Name(v1::Precision precision) {
  return Lowered(Precision_Name(precision), "PRECISION_");
}

std::string Name(v1::FindingKind kind) { return Lowered(FindingKind_Name(kind), "FINDING_KIND_"); }

std::string Name(v1::ErrorPattern pattern) {
  return Lowered(ErrorPattern_Name(pattern), "ERROR_PATTERN_");
}

std::string Name(v1::RunState state) { return Lowered(RunState_Name(state), "RUN_STATE_"); }

std::string Name(v1::Stability stability) {
  return Lowered(Stability_Name(stability), "STABILITY_");
}

std::string OutcomeName(const v1::Run& run) {
  if (run.state() != v1::RUN_STATE_FINISHED) return Name(run.state());
  if (run.verdict() != v1::VERDICT_PASS) return Name(run.verdict());
  if (run.gate() == v1::GATE_OVER_BUDGET) return Name(run.gate());
  return Name(run.gate() == v1::GATE_NO_VERDICT ? v1::VERDICT_INCONCLUSIVE : v1::VERDICT_PASS);
}

std::string ModelName(const std::string& model) { return model.substr(model.rfind('/') + 1); }

std::string AllowedValues(const v1::BackendOption& option) {
  std::vector<std::string> values(option.choices().begin(), option.choices().end());
  if (option.has_maximum())
    values.push_back(absl::StrCat(option.minimum(), " to ", option.maximum()));
  if (option.takes_path()) values.emplace_back("a path");
  return absl::StrJoin(values, ", ");
}

bool IsUtf8(absl::string_view text) {
  // The very check that protobuf's parser applies.
  return google::protobuf::internal::IsStructurallyValidUTF8(text.data(),
                                                             static_cast<int>(text.size()));
}

std::string Printable(absl::string_view text) {
  const bool is_utf8 = IsUtf8(text);
  std::string printable;
  for (const unsigned char byte : text) {
    if (absl::ascii_iscntrl(byte) || (!is_utf8 && !absl::ascii_isascii(byte))) {
      absl::StrAppendFormat(&printable, "\\x%02x", byte);
    } else {
      printable.push_back(static_cast<char>(byte));
    }
  }
  return printable;
}

}  // namespace zooparity
