#ifndef ZOOPARITY_JUDGE_RULES_RESAMPLE_H_
#define ZOOPARITY_JUDGE_RULES_RESAMPLE_H_

#include <array>
#include <cmath>
#include <vector>

#include "core/program/axis_map.h"
#include "judge/rules/primitives.h"

namespace zooparity::audit::resample {

// The weights of four axes are each rounded, and multiplied together and by the input.
inline constexpr double kWeightUnits = 8;

// An AxisMap that kernels can read.
struct Taps {
  ZOOPARITY_HOST_DEVICE const Tap* begin(int64_t position) const { return all + starts[position]; }
  ZOOPARITY_HOST_DEVICE const Tap* end(int64_t position) const { return begin(position + 1); }

  const Tap* all;
  const int64_t* starts;
};

template <typename E>
Taps TapsOf(E& e, const AxisMap& map) {
  std::vector<Tap> all;
  std::vector<int64_t> starts = {0};
  for (const std::vector<Tap>& taps : map) {
    all.insert(all.end(), taps.begin(), taps.end());
    starts.push_back(std::ssize(all));
  }
  // An executor need not keep an empty array.
  all.emplace_back();
  return {e.Constant(all), e.Constant(starts)};
}

template <typename E>
void Resample(E& e, const EvidenceFor<E>& evidence) {
  const auto x = e.Elements(evidence.inputs[0]);
  const int64_t input_width = evidence.inputs[0].shape().w, width = evidence.outputs[0].shape().w;
  const Resampler resampler(evidence.operation, evidence.outputs[0].shape());
  const std::array<AxisMap, 4>& maps = resampler.maps();
  const Taps samples = TapsOf(e, maps[0]), channels = TapsOf(e, maps[1]), rows = TapsOf(e, maps[2]),
             columns = TapsOf(e, maps[3]);
  const Rounding rounding = evidence.rounding;
  // Padding and cropping copy, and are exact. Where an operation interpolates, even what is a copy
  // at the edge may be two shares of one element.
  const double weight_units = IsUnweighted(evidence.operation) ? 0 : kWeightUnits,
               weight_error = std::abs(evidence.attributes().weight_error());
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const int64_t row = at.pixel / width, column = at.pixel % width;
    double sum = 0, magnitude = 0, unweighted = 0, terms = 0;
    for (const Tap* n = samples.begin(at.sample); n != samples.end(at.sample); ++n) {
      for (const Tap* c = channels.begin(at.channel); c != channels.end(at.channel); ++c) {
        for (const Tap* h = rows.begin(row); h != rows.end(row); ++h) {
          for (const Tap* w = columns.begin(column); w != columns.end(column); ++w, ++terms) {
            const double value = x.At(n->source, c->source, h->source * input_width + w->source),
                         term = n->weight * c->weight * h->weight * w->weight * value;
            sum += term;
            magnitude += std::abs(term);
            unweighted += std::abs(value);
          }
        }
      }
    }
    return BoundedValue{sum, rounding.unit * (terms - 1 + weight_units) * magnitude +
                                 weight_error * unweighted + terms * rounding.tiny};
  });
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[RESAMPLE] = rules[RESAMPLE_BACKWARD] = {Resample<E>};
}

}  // namespace zooparity::audit::resample

#endif  // ZOOPARITY_JUDGE_RULES_RESAMPLE_H_
