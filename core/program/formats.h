#ifndef ZOOPARITY_CORE_PROGRAM_FORMATS_H_
#define ZOOPARITY_CORE_PROGRAM_FORMATS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "zooparity/program.pb.h"

// The table of number formats. Code asks a format's row, and never lists formats itself.

namespace zooparity {

struct NumberFormat {
  enum class Kind { kFloat, kInteger, kBoolean };

  bool is_float() const { return kind == Kind::kFloat; }
  // The largest relative error of rounding a normal number; 0 for whole numbers.
  double unit() const;
  // For a float: the distance from one of its values to the next that is further from zero.
  double StepAt(double value) const;

  DataType type;
  // As options and messages spell it: "bf16".
  const char* name;
  Kind kind;
  // Of one element. 0 if no tensor is stored in this format.
  int64_t bytes;
  // For a float: the bits after the leading one, and the exponent of the smallest normal number.
  int mantissa_bits;
  int least_exponent;
  // The largest finite value.
  double largest;
  // What a report calls arithmetic whose factors have this format.
  v1::Precision precision;
  // The element need not be aligned. Integers beyond kLargestExactInteger are rounded.
  double (*load)(const std::byte* element);
  // Converts as kernels do. A narrow float is rounded from fp32, to the nearest. An integer loses
  // its fraction, and wraps round.
  void (*store)(double value, std::byte* element);
};

// fp64 holds every integer below this, and so the judge does.
inline constexpr double kLargestExactInteger = 0x1p53;

std::span<const NumberFormat> AllFormats();
// `type` must have a row. For one that comes from a file, ask IsStored first.
const NumberFormat& FormatOf(DataType type);
std::optional<DataType> FormatNamed(std::string_view name);
// Whether a tensor can have this type.
bool IsStored(DataType type);

inline int64_t SizeOf(DataType type) { return FormatOf(type).bytes; }
inline const char* TypeName(DataType type) { return FormatOf(type).name; }
// A float that is less precise than fp32. Kernels compute it in fp32, and round the result once.
bool IsNarrow(DataType type);
// Whether small gradients would underflow in it where they do not in fp32.
bool NeedsLossScaling(DataType type);
// What `value` becomes when it is stored.
double RoundedTo(DataType type, double value);

// The elements that hold these values.
std::vector<std::byte> Encoded(DataType type, std::span<const double> values);
// Converts whole elements to fp32, which holds any value of a format of one or two bytes.
std::vector<float> Widened(DataType type, std::span<const std::byte> elements);
// For a format of any size.
bool AreFinite(DataType type, std::span<const std::byte> elements);

// The formats that a precision stands for. All are unset if it stands for none.
Formats FormatsOf(v1::Precision precision);
v1::Precision PrecisionOf(const Formats& formats);
// For an implementation from a file: replaces `precision` by `formats`. Returns whether it then
// states three formats that go together.
bool StateFormats(Implementation& implementation);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_FORMATS_H_
