#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_BANDS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_BANDS_H_

#include <cstdint>
#include <memory>

#include "judge/bounds/bands.h"
#include "judge/bounds/recorded.h"
#include "judge/rules/windows.h"

namespace zooparity::audit {

// By band, and then by row. Copies share their sums.
struct BandSums {
  BandSums(int64_t rows, int64_t bands)
      : rows(rows),
        bands(bands),
        owner(std::make_shared<Values>(2 * rows * bands)),
        plain(owner->data()),
        squares(plain + rows * bands) {}

  BandSum operator()(int64_t row, int64_t band) const {
    return {plain[band * rows + row], squares[band * rows + row]};
  }

  int64_t rows, bands;
  std::shared_ptr<Values> owner;
  double* plain;
  double* squares;
};

// The matrix products of judge/rules/primitives.h that screens use, a tile at a time.
struct BandProducts {
  static BandSums SumBands(const Recorded& image, const BandSum* weights);
  static BandSums SumFilters(const Recorded& filters, FilterAxis axis, const BandSum* weights);
  static BandSums Convolve(const Recorded& image, const BandSums& filters,
                           const Windowing& windowing, Direction direction);
  // `gradients` gets one for each row of the filters, and then for each band.
  static void Correlate(const Recorded& x, const BandSums& dy, const Windowing& windowing,
                        BandGradient* gradients);
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_BANDS_H_
