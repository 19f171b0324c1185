#include "core/program/formats.h"

#include <Eigen/Core>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <mutex>
#include <type_traits>

namespace zooparity {
namespace {

using Kind = NumberFormat::Kind;

template <typename Element>
double Load(const std::byte* element) {
  Element value;
  std::memcpy(static_cast<void*>(&value), element, sizeof value);
  if constexpr (std::is_arithmetic_v<Element>) {
    return static_cast<double>(value);
  } else {
    return static_cast<float>(value);
  }
}

template <typename Element>
void Store(double value, std::byte* element) {
  Element stored;
  if constexpr (std::is_integral_v<Element>) {
    // Converting a float that is out of range would be undefined; unsigned arithmetic wraps round.
    const auto magnitude =
        static_cast<uint64_t>(std::isfinite(value) ? std::fmod(std::abs(value), 0x1p64) : 0);
    stored = static_cast<Element>(value < 0 ? -magnitude : magnitude);
  } else if constexpr (std::is_floating_point_v<Element>) {
    stored = static_cast<Element>(value);
  } else {
    stored = Element(static_cast<float>(value));
  }
  std::memcpy(element, &stored, sizeof stored);
}

template <typename Element>
constexpr NumberFormat Float(DataType type, const char* name, int mantissa_bits, int least_exponent,
                             double largest, v1::Precision precision) {
  return {type,           name,    Kind::kFloat, sizeof(Element), mantissa_bits,
          least_exponent, largest, precision,    Load<Element>,   Store<Element>};
}

template <typename Element>
constexpr NumberFormat Integer(DataType type, const char* name) {
  constexpr auto kLargest = static_cast<double>(std::numeric_limits<Element>::max());
  return {type, name,     Kind::kInteger,        sizeof(Element), 0,
          0,    kLargest, v1::PRECISION_INTEGER, Load<Element>,   Store<Element>};
}

// In the order of DataType.
constexpr std::array kFormats = {
    Float<float>(DATA_TYPE_F32, "f32", 23, -126, 0x1.fffffep127, v1::PRECISION_FP32),
    Float<double>(DATA_TYPE_F64, "f64", 52, -1022, 0x1.fffffffffffffp1023, v1::PRECISION_FP64),
    Integer<int32_t>(DATA_TYPE_I32, "i32"),
    Float<Eigen::bfloat16>(DATA_TYPE_BF16, "bf16", 7, -126, 0x1.fep127, v1::PRECISION_BF16),
    Float<Eigen::half>(DATA_TYPE_F16, "f16", 10, -14, 65504, v1::PRECISION_F16),
    NumberFormat{DATA_TYPE_TF32, "tf32", Kind::kFloat, 0, 10, -126, 0x1.ffcp127,
                 v1::PRECISION_TF32},
    Integer<int8_t>(DATA_TYPE_I8, "i8"),
    Integer<int16_t>(DATA_TYPE_I16, "i16"),
    Integer<int64_t>(DATA_TYPE_I64, "i64"),
    Integer<uint8_t>(DATA_TYPE_U8, "u8"),
    Integer<uint16_t>(DATA_TYPE_U16, "u16"),
    Integer<uint32_t>(DATA_TYPE_U32, "u32"),
    Integer<uint64_t>(DATA_TYPE_U64, "u64"),
    NumberFormat{DATA_TYPE_BOOL, "bool", Kind::kBoolean, 1, 0, 0, 1, v1::PRECISION_INTEGER,
                 [](const std::byte* element) { return *element == std::byte{0} ? 0.0 : 1.0; },
                 [](double value, std::byte* element) { *element = std::byte{value != 0}; }},
};

constexpr bool HasEachTypeInOrder() {
  int next = 1;
  return std::ranges::all_of(kFormats,
                             [&](const NumberFormat& row) { return row.type == next++; }) &&
         kFormats.back().type == DataType_MAX;
}
static_assert(HasEachTypeInOrder(), "each DataType needs its row");

bool HasRow(DataType type) { return type >= 1 && type <= DataType_MAX; }

// For a format of one or two bytes. A look-up is several times quicker than a conversion.
std::span<const float> ValuesByBits(const NumberFormat& format) {
  static auto* const tables =
      new std::array<std::pair<std::once_flag, std::vector<float>>, DataType_ARRAYSIZE>;
  std::vector<float>& values = (*tables)[format.type].second;
  std::call_once((*tables)[format.type].first, [&] {
    for (uint32_t bits = 0; bits < uint32_t{1} << (8 * format.bytes); ++bits)
      values.push_back(static_cast<float>(format.load(reinterpret_cast<const std::byte*>(&bits))));
  });
  return values;
}

// Calls use(the elements' bit patterns), for a format of one or two bytes.
template <typename Use>
auto WithBits(const NumberFormat& format, std::span<const std::byte> elements, const Use& use) {
  return format.bytes == 1
             ? use(std::span(reinterpret_cast<const uint8_t*>(elements.data()), elements.size()))
             : use(std::span(reinterpret_cast<const uint16_t*>(elements.data()),
                             elements.size() / 2));
}

// Infinities and NaNs have every bit of the exponent set.
template <typename Bits>
bool LackInfiniteExponent(const NumberFormat& format, std::span<const std::byte> elements) {
  const Bits exponent = std::numeric_limits<Bits>::max() >> (format.mantissa_bits + 1)
                                                                << format.mantissa_bits;
  Bits found = 0;
#pragma omp simd reduction(| : found)
  for (size_t i = 0; i < elements.size() / sizeof(Bits); ++i) {
    Bits bits = 0;
    std::memcpy(&bits, &elements[i * sizeof bits], sizeof bits);
    found |= static_cast<Bits>((bits & exponent) == exponent);
  }
  return found == 0;
}

}  // namespace

double NumberFormat::unit() const { return is_float() ? std::ldexp(0.5, -mantissa_bits) : 0; }

double NumberFormat::StepAt(double value) const {
  return std::ldexp(1, std::max(std::ilogb(value), least_exponent) - mantissa_bits);
}

std::span<const NumberFormat> AllFormats() { return kFormats; }

const NumberFormat& FormatOf(DataType type) { return kFormats.at(type - 1); }

std::optional<DataType> FormatNamed(std::string_view name) {
  const auto found = std::ranges::find(kFormats, name, &NumberFormat::name);
  return found == kFormats.end() ? std::nullopt : std::optional(found->type);
}

bool IsStored(DataType type) { return HasRow(type) && SizeOf(type) > 0; }

bool IsNarrow(DataType type) {
  return FormatOf(type).unit() > FormatOf(DATA_TYPE_F32).unit() && IsStored(type);
}

bool NeedsLossScaling(DataType type) {
  return FormatOf(type).least_exponent > FormatOf(DATA_TYPE_F32).least_exponent;
}

double RoundedTo(DataType type, double value) {
  std::array<std::byte, sizeof(double)> element;
  FormatOf(type).store(value, element.data());
  return FormatOf(type).load(element.data());
}

std::vector<std::byte> Encoded(DataType type, std::span<const double> values) {
  const NumberFormat& format = FormatOf(type);
  std::vector<std::byte> elements(values.size() * format.bytes);
  for (size_t i = 0; i < values.size(); ++i) format.store(values[i], &elements[i * format.bytes]);
  return elements;
}

std::vector<float> Widened(DataType type, std::span<const std::byte> elements) {
  const std::span<const float> values = ValuesByBits(FormatOf(type));
  return WithBits(FormatOf(type), elements, [values](auto patterns) {
    std::vector<float> floats(patterns.size());
    std::ranges::transform(patterns, floats.begin(), [values](auto bits) { return values[bits]; });
    return floats;
  });
}

bool AreFinite(DataType type, std::span<const std::byte> elements) {
  const NumberFormat& format = FormatOf(type);
  if (!format.is_float()) return true;
  if (format.bytes == 2) return LackInfiniteExponent<uint16_t>(format, elements);
  return format.bytes == 4 ? LackInfiniteExponent<uint32_t>(format, elements)
                           : LackInfiniteExponent<uint64_t>(format, elements);
}

Formats FormatsOf(v1::Precision precision) {
  Formats formats;
  const auto row = std::ranges::find(kFormats, precision, &NumberFormat::precision);
  if (row == kFormats.end()) return formats;
  const DataType type = row->is_float() ? row->type : DATA_TYPE_I64;
  formats.set_factors(type);
  formats.set_storage(IsStored(type) ? type : DATA_TYPE_F32);
  formats.set_accumulator(IsNarrow(formats.storage()) ? DATA_TYPE_F32 : formats.storage());
  return formats;
}

v1::Precision PrecisionOf(const Formats& formats) {
  return HasRow(formats.factors()) ? FormatOf(formats.factors()).precision
                                   : v1::PRECISION_UNSPECIFIED;
}

bool StateFormats(Implementation& implementation) {
  if (!implementation.has_formats())
    *implementation.mutable_formats() = FormatsOf(implementation.precision());
  implementation.clear_precision();
  const Formats& formats = implementation.formats();
  // The bounds are derived for sums in fp32 or better. A narrower one would excuse nearly anything.
  return IsStored(formats.storage()) && HasRow(formats.factors()) &&
         IsStored(formats.accumulator()) && !IsNarrow(formats.accumulator());
}

}  // namespace zooparity
