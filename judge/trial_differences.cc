#include "judge/trial_differences.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <tuple>

#include "core/program/formats.h"

namespace zooparity {
namespace {

// A result that a perturbation moves by more than this share of itself is noise.
constexpr double kMostSpread = 1.0 / 8;
constexpr size_t kFewestForMedian = 16;

// The elements of a buffer of fp32 or fp64, or zeros if there is none.
class Elements {
 public:
  Elements(const TrialRun::Result* result, int64_t (TrialRun::Result::*buffer)() const,
           std::span<const std::byte> recording) {
    if (result == nullptr || (result->*buffer)() == 0) return;
    const std::byte* const start = recording.subspan((result->*buffer)()).data();
    if (result->type() == DATA_TYPE_F32) {
      floats_ = reinterpret_cast<const float*>(start);
    } else {
      doubles_ = reinterpret_cast<const double*>(start);
    }
  }

  double operator[](int64_t index) const {
    if (floats_ != nullptr) return floats_[index];
    return doubles_ != nullptr ? doubles_[index] : 0;
  }

 private:
  const float* floats_ = nullptr;
  const double* doubles_ = nullptr;
};

// 0 where both have the same value that is not finite, and infinite where only one has it.
double Distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? INFINITY : std::abs(a - b);
}

double SquareIfFinite(double value) { return std::isfinite(value) ? value * value : 0; }

// Gathers how far each element is from its counterpart, and how far a perturbation moves it.
class Spread {
 public:
  explicit Spread(bool wants_share) : wants_share_(wants_share) {}

  void Add(double apart, double moved) {
    squares_ += moved * moved;
    if (wants_share_ && moved > 0) ratios_.push_back(std::isinf(moved) ? 0 : apart / moved);
  }

  double norm() const { return std::sqrt(squares_); }

  // A few flipped ties can dwarf all else in a norm, so the median element is tested too.
  std::optional<double> Share(const TrialDifference& difference) {
    if (difference.apart == 0) return 0;
    if (!(norm() <= kMostSpread * std::max(difference.size_a, difference.size_b)))
      return std::nullopt;
    double median = 0;
    if (ratios_.size() >= kFewestForMedian) {
      const auto middle = ratios_.begin() + (std::ssize(ratios_) - 1) / 2;
      std::ranges::nth_element(ratios_, middle);
      median = *middle;
    }
    return std::max(difference.apart / norm(), median) / kTrialMargin;
  }

 private:
  const bool wants_share_;
  double squares_ = 0;
  std::vector<double> ratios_;
};

int64_t CountOf(const TrialRun::Result& result) {
  if (std::ranges::count(result.shape(), 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t length : result.shape()) count *= length;
  return count;
}

void Measure(double perturbation, bool wants_shares, std::span<const std::byte> recording,
             TrialDifference& result) {
  using Result = TrialRun::Result;
  const Elements a(result.a, &Result::values, recording), b(result.b, &Result::values, recording),
      moved_a(result.a, &Result::spread, recording), moved_b(result.b, &Result::spread, recording);
  const double largest = FormatOf(result.either().type()).largest;
  const auto size_of = [largest](double x) {
    return std::isnan(x) ? 0 : std::min(std::abs(x), largest);
  };
  Spread plain(wants_shares), measured(wants_shares);
  // Local, since neighbouring results are measured by other cores.
  TrialDifference sums = result;
  for (int64_t i = 0, count = CountOf(result.either()); i < count; ++i) {
    const double x = a[i], y = b[i], apart = Distance(x, y);
    const double least = perturbation * std::max(size_of(x), size_of(y));
    plain.Add(apart, least);
    measured.Add(apart, std::max({least, moved_a[i], moved_b[i]}));
    sums.apart += apart * apart;
    sums.size_a += SquareIfFinite(x);
    sums.size_b += SquareIfFinite(y);
    sums.a_has_nan |= std::isnan(x);
    sums.b_has_nan |= std::isnan(y);
    sums.a_along_difference += x * (y - x);
    sums.b_along_difference += y * (y - x);
  }
  result = sums;
  for (double* norm : {&result.apart, &result.size_a, &result.size_b}) *norm = std::sqrt(*norm);
  result.spread = measured.norm();
  if (!wants_shares) return;
  result.plain_share = plain.Share(result);
  result.share = measured.Share(result);
}

}  // namespace

void MeasureDifferences(const TrialRun& a, const TrialRun& b, double perturbation,
                        bool wants_shares, std::span<const std::byte> recording,
                        std::vector<TrialDifference>& differences, std::vector<Task>& tasks) {
  std::map<std::tuple<v1::Phase, std::string, bool>, size_t> places;
  for (const auto& [run, member] :
       {std::pair(&a, &TrialDifference::a), std::pair(&b, &TrialDifference::b)}) {
    for (const TrialRun::Result& result : run->results()) {
      const auto [place, is_new] = places.try_emplace(
          {result.phase(), result.name(), result.is_incidental()}, differences.size());
      if (is_new) differences.emplace_back();
      differences[place->second].*member = &result;
    }
  }
  for (TrialDifference& each : differences) {
    each.has_two_shapes = each.a != nullptr && each.b != nullptr &&
                          !std::ranges::equal(each.a->shape(), each.b->shape());
    if (each.has_two_shapes) {
      each.plain_share = each.share = INFINITY;
      continue;
    }
    const int64_t bytes = wants_shares ? CountOf(each.either()) * 4 * int64_t{sizeof(double)} : 0;
    tasks.push_back({bytes, [=, &each] { Measure(perturbation, wants_shares, recording, each); }});
  }
}

}  // namespace zooparity
