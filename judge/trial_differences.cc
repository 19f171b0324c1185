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
// Masks such as -10000 or -1e9 would hide any difference in the other elements, so those are also
// tested apart, if there are enough of them for their spread to be known.
constexpr double kLeastMask = 4096;
constexpr int64_t kFewestUnmasked = 4;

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

  void Add(double x, double y, double moved) {
    const double apart = Distance(x, y);
    ++count_;
    apart_ += apart * apart;
    size_a_ += SquareIfFinite(x);
    size_b_ += SquareIfFinite(y);
    moved_ += moved * moved;
    if (wants_share_ && moved > 0) ratios_.push_back(std::isinf(moved) ? 0 : apart / moved);
  }

  int64_t count() const { return count_; }
  double norm() const { return std::sqrt(moved_); }

  // A few flipped ties can dwarf all else in a norm, so the median element is tested too.
  std::optional<double> Share() {
    if (apart_ == 0) return 0;
    if (!(norm() <= kMostSpread * std::sqrt(std::max(size_a_, size_b_)))) return std::nullopt;
    double median = 0;
    if (ratios_.size() >= kFewestForMedian) {
      const auto middle = ratios_.begin() + (std::ssize(ratios_) - 1) / 2;
      std::ranges::nth_element(ratios_, middle);
      median = *middle;
    }
    return std::max(std::sqrt(apart_) / norm(), median) / kTrialMargin;
  }

 private:
  const bool wants_share_;
  int64_t count_ = 0;
  // Sums of squares.
  double apart_ = 0, size_a_ = 0, size_b_ = 0, moved_ = 0;
  std::vector<double> ratios_;
};

// The same for all elements, and for those that no mask covers.
class Spreads {
 public:
  explicit Spreads(bool wants_share) : all_(wants_share), unmasked_(wants_share) {}

  void Add(double x, double y, double moved) {
    all_.Add(x, y, moved);
    if (std::max(std::abs(x), std::abs(y)) < kLeastMask) unmasked_.Add(x, y, moved);
  }

  double norm() const { return all_.norm(); }

  std::optional<double> Share() {
    const bool has_both = unmasked_.count() >= kFewestUnmasked && unmasked_.count() < all_.count();
    const std::optional<double> whole = all_.Share(),
                                rest = has_both ? unmasked_.Share() : std::nullopt;
    // Agreement in the rest does not show that the masks agree.
    return whole || rest > 1.0 ? std::max(whole, rest) : std::nullopt;
  }

 private:
  Spread all_, unmasked_;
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
  Spreads plain(wants_shares), measured(wants_shares);
  // Local, since neighbouring results are measured by other cores.
  TrialDifference sums = result;
  for (int64_t i = 0, count = CountOf(result.either()); i < count; ++i) {
    const double x = a[i], y = b[i], apart = Distance(x, y);
    const double least = perturbation * std::max(size_of(x), size_of(y));
    plain.Add(x, y, least);
    measured.Add(x, y, std::max({least, moved_a[i], moved_b[i]}));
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
  result.plain_share = plain.Share();
  result.share = measured.Share();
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
    const int64_t bytes = wants_shares ? CountOf(each.either()) * 8 * int64_t{sizeof(double)} : 0;
    tasks.push_back({bytes, [=, &each] { Measure(perturbation, wants_shares, recording, each); }});
  }
}

}  // namespace zooparity
