// ZOOPARITY_FUZZ names the parser; see scripts/fuzz.

#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/parsers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto parse = zooparity::FuzzTargets().at(std::getenv("ZOOPARITY_FUZZ"));
  zooparity::File file = zooparity::File::CreateInMemory("input").value();
  if (file.Append({reinterpret_cast<const char*>(data), size}).ok()) parse(file);
  return 0;
}
