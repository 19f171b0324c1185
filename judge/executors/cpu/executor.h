#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_EXECUTOR_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_EXECUTOR_H_

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "judge/bounds/band_tally.h"
#include "judge/bounds/repeats.h"
#include "judge/executors/cpu/bands.h"
#include "judge/executors/cpu/shared_sums.h"
#include "judge/executors/cpu/tiles.h"
#include "judge/executors/cpu/windows.h"
#include "judge/rules/primitives.h"

namespace zooparity::audit {

// The primitives of judge/rules/primitives.h, for one operation on the calling thread. Arrays and
// reductions are worked out at once. A field is worked out a tile at a time, while it is assessed.
class CpuExecutor : public BandProducts {
 public:
  using Operand = Recorded;
  using Samples = audit::Samples;
  using Surveyed = SurveyWith<Samples>;
  using Bands = BandSums;
  static constexpr bool kIsHost = true;
  // A few arrays of this size stay in a core's cache.
  static constexpr int64_t kElementsAtOnce = 1 << 17;

  struct Banded {
    Banding banding;
    BandTally tally;
  };

  // Both must outlive it. `shared_sums` may be null.
  explicit CpuExecutor(const Evidence& evidence, SharedSums* shared_sums = nullptr)
      : evidence_(evidence), shared_sums_(shared_sums) {}

  // What a rule has expected. The expectations may outlive the executor.
  Expectations TakeExpectations() { return std::move(expectations_); }
  const std::optional<Banded>& banded() const { return banded_; }

  // Arrays.

  template <typename Kernel>
  static void ForEach(int64_t count, const Kernel& kernel) {
    for (int64_t i = 0; i < count; ++i) kernel(i);
  }
  template <typename Kernel>
  static void ForEachIn(int64_t rows, int64_t columns, const Kernel kernel) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) kernel(row, column);
    }
  }
  void* Scratch(size_t bytes);
  Occurrences OccurrencesIn(const Recorded& indices, int64_t rows);
  template <typename Value>
  const Value* Constant(std::vector<Value> values) {
    return Keep(std::move(values)).data();
  }

  struct Reader {
    double operator[](int64_t index) const { return (*tensor)[index]; }
    double At(int64_t sample, int64_t channel, int64_t pixel) const {
      return tensor->At(sample, channel, pixel);
    }

    const Recorded* tensor;
  };
  Reader Elements(const Recorded& tensor) { return {&Keep(tensor)}; }

  // Operands.

  Recorded Array(const double* values, const Nchw& shape) const;
  static Recorded ByChannel(const Recorded& vector) { return vector.GroupedBy(vector.shape()); }
  static Recorded AsRows(const Recorded& batch, bool transposed) {
    return batch.Permuted({transposed ? 2 : 1, transposed ? 1 : 2, 0, 3});
  }
  static Recorded Stored(DataType type, const TiledTerms& terms);
  static Recorded StoredIndices(const Nchw& shape, const Field& field);

  // Maps.

  template <typename Function, typename... Others>
  static Field Elementwise(Function function, const Recorded& first, const Others&... others) {
    return [function,
            all = std::array{TileReader(first), TileReader(others.BroadcastTo(first.shape()))...}](
               const Place& place, BoundedTile& tile) {
      MapTile(place, all, function,
              [&tile](int row, int lane, BoundedValue value) { tile.Set(row, lane, value); });
    };
  }

  template <typename Function>
  static Field SideBySide(const std::vector<Recorded>& operands, int64_t first, Function function) {
    return [=](const Place& place, BoundedTile& tile) {
      LoadSideBySide(operands, first, place, tile.exact);
      ForEachElement(place, [&tile, function](int row, int lane) {
        tile.Set(row, lane, function(tile.exact[row][lane]));
      });
    };
  }

  template <typename Step, typename Finish, typename... Inputs>
  static Field OverWindows(const Windowing& windowing, Direction direction, Pair start, Step step,
                           Finish finish, const Inputs&... inputs) {
    return
        [start, step, finish, links = LinksOf(windowing, direction),
         shape = windowing.To(direction), all = std::array<Recorded, sizeof...(Inputs)>{inputs...}](
            const Place& place, BoundedTile& tile) {
          ForEachElement(place, [&tile, start](int row, int lane) {
            tile.Set(row, lane, {start.first, start.second});
          });
          FoldLinks(links, shape, step, all, place, tile, std::index_sequence_for<Inputs...>());
          FinishPairs(shape, finish, place, tile);
        };
  }

  template <typename Code>
  static Field Interpreted(const std::vector<Recorded>& operands, int depth, Code code) {
    return [operands, code, rest = std::vector<BoundedTile>(depth - 1)](const Place& place,
                                                                        BoundedTile& tile) mutable {
      TileStack stack(operands, place, tile, rest);
      code(stack);
    };
  }

  static TiledTerms Terms(const Nchw& kept, const Recorded& tensor);

  template <typename Function, typename... Others>
  static TiledTerms Terms(const Nchw& kept, Function function, const Recorded& first,
                          const Others&... others) {
    const Recorded like = first.GroupedBy(kept);
    return {like,
            [function,
             all = std::array{TileReader(like),
                              TileReader(others.BroadcastTo(first.shape()).GroupedBy(kept))...}](
                const Place& place, Tile& tile) {
              MapTile(place, all, function,
                      [&tile](int row, int lane, double value) { tile[row][lane] = value; });
            }};
  }

  template <typename Code>
  static TiledTerms InterpretedTerms(const Nchw& kept, std::vector<Recorded> operands, int depth,
                                     Code code) {
    for (Recorded& operand : operands) operand = operand.GroupedBy(kept);
    return ExactPartOf(operands[0], Interpreted(operands, depth, code));
  }

  // Reductions.

  template <typename Part, typename Term, typename Finish>
  static void ReduceRows(Part empty, int64_t rows, int64_t columns, const Term term,
                         const Finish finish) {
    for (int64_t row = 0; row < rows; ++row) {
      Part part = empty;
      for (int64_t column = 0; column < columns; ++column) part.Join(term(row, column));
      finish(row, part);
    }
  }
  Surveyed Survey(const TiledTerms& terms);
  const double* CountRuns(const TiledTerms& terms, const double* tolerances);
  template <typename Term>
  static Samples Sample(int64_t count, int64_t terms, const Term& term) {
    Samples samples(count, terms);
    for (int64_t j = 0; j < count; ++j) samples.TakeEach(j, [&](int64_t i) { return term(j, i); });
    samples.Sort();
    return samples;
  }
  const double* LargestIn(const Samples& samples);
  const EqualPairs* PairsIn(const Samples& samples, const double* tolerances);
  const Plane* Planes(const Recorded& tensor);
  const BoundedValue* Shared(SumOf what, const std::vector<Recorded>& operands, const Nchw& kept,
                             const Rounding& rounding,
                             const std::function<const BoundedValue*()>& compute);

  // Matrix products, beside those of BandProducts.

  struct ProductSums {
    Pair operator()(const Coordinates& at) const { return {sums[at.index], squares[at.index]}; }

    const double *sums, *squares;
  };
  ProductSums Products(const Recorded& a, const Recorded& b, bool transpose_a, bool transpose_b);
  ProductSums TermsOfImage(const Recorded& source, const Recorded& filters,
                           const Windowing& windowing, Direction direction);
  const FilterTerms* TermsOfFilters(const Recorded& x, const Recorded& dy, const Nchw& filters,
                                    const Windowing& windowing);
  static void Multiply(Matrices left, bool is_left_transposed, Matrices right, double* product,
                       bool adds);
  const BandGradient* Correlate(const Recorded& x, const BandSums& dy, const Windowing& windowing);

  // Expectations.

  void Expect(Expectation expected) { expectations_.push_back(std::move(expected)); }
  void Expect(int output, Limits limits, Field field);

  template <typename Function>
  void ExpectAt(int output, Limits limits, Function function) {
    const Recorded& recorded = evidence_.outputs[output];
    Expect(output, limits,
           [function, channels = recorded.shape().c, pixels = recorded.shape().pixels()](
               const Place& place, BoundedTile& tile) {
             Position at{place.row / pixels, place.row % pixels};
             for (int row = 0; row < place.rows; ++row, at.Advance(pixels)) {
               for (int lane = 0; lane < place.lanes; ++lane) {
                 const int64_t channel = place.channel + lane,
                               index = (at.sample * channels + channel) * pixels + at.pixel;
                 tile.Set(row, lane, function(Coordinates{index, at.sample, channel, at.pixel}));
               }
             }
           });
    // A narrow result takes two passes, and these functions are not vectorised.
    if (IsNarrow(recorded.type())) expectations_.back().MakeWhole(recorded);
  }

  template <typename Function>
  void ExpectBands(const Banding& banding, const BandSums& own, const Function& function) {
    std::vector<BoundedValue> expected(own.rows * own.bands);
    for (int64_t band = 0; band < own.bands; ++band) {
      for (int64_t row = 0; row < own.rows; ++row)
        expected[band * own.rows + row] = function(row, band);
    }
    TallyBands(banding, own, expected);
  }

  void ExpectFilters(const BoundedValue* expected, const ChannelSurvey* dy, bool are_independent);

  template <typename Function>
  void AllowHeadroom(int64_t count, const Function& function) {
    double& headroom = expectations_.back().headroom;
    for (int64_t i = 0; i < count; ++i) headroom = Larger(headroom, function(i));
  }

 private:
  template <typename Value>
  const Value& Keep(Value value) {
    const auto kept = std::make_shared<Value>(std::move(value));
    kept_->push_back(kept);
    return *kept;
  }
  static TiledTerms ExactPartOf(const Recorded& like, Field field);
  void TallyBands(const Banding& banding, const BandSums& own,
                  const std::vector<BoundedValue>& expected);

  const Evidence& evidence_;
  SharedSums* shared_sums_;
  // All that kernels may point to. Each field that is expected shares it.
  std::shared_ptr<std::vector<std::shared_ptr<const void>>> kept_ =
      std::make_shared<std::vector<std::shared_ptr<const void>>>();
  Expectations expectations_;
  std::optional<Banded> banded_;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_EXECUTOR_H_
