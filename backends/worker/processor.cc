#include "backends/worker/processor.h"

#include <fstream>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace zooparity {
namespace {

// Linux gives an Arm processor's implementer and part as numbers, and no name.
std::string ArmName(const std::string& implementer, const std::string& part) {
  const std::map<std::string, std::string> own_cores = {
      {"0xd0c", "Neoverse-N1"}, {"0xd49", "Neoverse-N2"}, {"0xd8e", "Neoverse-N3"},
      {"0xd40", "Neoverse-V1"}, {"0xd4f", "Neoverse-V2"}, {"0xd84", "Neoverse-V3"}};
  if (implementer == "0x41" && own_cores.contains(part)) return "Arm " + own_cores.at(part);
  return absl::StrCat("Arm (implementer ", implementer, ", part ", part, ")");
}

}  // namespace

std::string ProcessorName(const std::string& cpuinfo_path) {
  std::map<std::string, std::string> first_core;
  std::ifstream cpuinfo(cpuinfo_path);
  for (std::string line; std::getline(cpuinfo, line) && !line.empty();) {
    const std::pair<std::string, std::string> field = absl::StrSplit(line, absl::MaxSplits(':', 1));
    first_core.emplace(absl::StripAsciiWhitespace(field.first),
                       absl::StripAsciiWhitespace(field.second));
  }
  // Where Arm has a model name, it is the same for every model.
  if (first_core.contains("CPU part"))
    return ArmName(first_core["CPU implementer"], first_core["CPU part"]);
  return first_core.contains("model name") ? first_core["model name"] : "unknown";
}

}  // namespace zooparity
