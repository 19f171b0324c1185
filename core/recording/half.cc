#include "core/recording/half.h"

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace zooparity {
namespace {

template <DataType kType>
using EigenHalf = std::conditional_t<kType == DATA_TYPE_BF16, Eigen::bfloat16, Eigen::half>;

}  // namespace

template <DataType kType>
Half<kType>::Half(double value)
    : bits_(Eigen::numext::bit_cast<uint16_t>(EigenHalf<kType>(static_cast<float>(value)))) {}

template <DataType kType>
Half<kType>::operator double() const {
  return static_cast<float>(Eigen::numext::bit_cast<EigenHalf<kType>>(bits_));
}

template class Half<DATA_TYPE_BF16>;
template class Half<DATA_TYPE_F16>;

double RoundedTo(DataType type, double value) {
  if (type == DATA_TYPE_BF16) return Bf16(value);
  return type == DATA_TYPE_F16 ? static_cast<double>(F16(value)) : value;
}

HalfFormat HalfFormat::Of(DataType type) {
  return type == DATA_TYPE_BF16 ? HalfFormat{7, -126, 0x1.fep127} : HalfFormat{10, -14, 65504};
}

double HalfFormat::unit() const { return std::ldexp(0.5, -mantissa_bits); }

double HalfFormat::StepAt(double value) const {
  return std::ldexp(1, std::max(std::ilogb(value), least_exponent) - mantissa_bits);
}

}  // namespace zooparity
