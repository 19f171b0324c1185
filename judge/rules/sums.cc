#include "judge/rules/sums.h"

#include <algorithm>
#include <cmath>

#include "judge/rules/shared_sums.h"

namespace zooparity::audit {
namespace {

// The state of one block of channels, between its tiles.
struct Running {
  void Add(const Tile& tile, const Place& place, const Nchw& shape) {
    Position at = PositionOf(place.row, shape);
    for (int row = 0; row < place.rows; ++row) {
      ForEachLane([&](int lane) {
        const double term = tile[row][lane];
        part[lane] += term;
        squares[lane] += term * term;
        excursion[lane] = Larger(excursion[lane], std::abs(total[lane] + part[lane]));
      });
      if (!at.Advance(shape.pixels())) continue;
      ForEachLane([&](int lane) {
        total[lane] += part[lane];
        drift[lane] += std::abs(part[lane]);
        part[lane] = 0;
      });
    }
  }

  // `part` is the sum of the sample under way, and `total` that of those before.
  Lanes part, total, squares, drift, excursion;
};

// Counts slowly changing terms: those within a tolerance of the one two places before.
struct Runs {
  void Add(const Tile& tile, int rows) {
    for (int row = 0; row < rows; ++row) {
      ForEachLane([&](int lane) {
        const double term = tile[row][lane];
        const double is_close = std::abs(term - before_previous[lane]) <= tolerance[lane] ? 1 : 0;
        count[lane] += term != 0 ? is_close : 0;
        before_previous[lane] = previous[lane];
        previous[lane] = term;
      });
    }
  }

  Lanes tolerance, previous, before_previous, count;
};

std::vector<Runs> CountRuns(const Terms& terms, const Values& tolerances) {
  std::vector<Runs> blocks(BlocksOf(terms.like.shape()));
  for (size_t c = 0; c < tolerances.size(); ++c) {
    Runs& runs = blocks[c / kLanes];
    runs.tolerance[c % kLanes] = tolerances[c];
    runs.previous[c % kLanes] = runs.before_previous[c % kLanes] = NAN;
  }
  Tile tile;
  terms.like.ForEachPlace([&](const Place& place) {
    terms.load(place, tile);
    Update(blocks[place.block()], [&](Runs& runs) { runs.Add(tile, place.rows); });
  });
  return blocks;
}

std::vector<BoundedValue> Shared(const Evidence& evidence, SharedSums::Of terms,
                                 const std::vector<Recorded>& operands, const Nchw& kept,
                                 const std::function<std::vector<BoundedValue>()>& compute) {
  return evidence.shared_sums == nullptr
             ? compute()
             : evidence.shared_sums->Get(terms, operands, kept, evidence.rounding, compute);
}

}  // namespace

Survey::Survey(const Terms& terms) : samples(terms.like.shape().c, RowsOf(terms.like.shape())) {
  const Nchw& shape = terms.like.shape();
  std::vector<Running> blocks(BlocksOf(shape));
  Tile tile;
  terms.like.ForEachPlace([&](const Place& place) {
    terms.load(place, tile);
    Update(blocks[place.block()], [&](Running& running) { running.Add(tile, place, shape); });
    samples.TakeFrom(tile, place);
  });
  samples.Sort();
  for (int64_t c = 0; c < shape.c; ++c) {
    const Running& block = blocks[c / kLanes];
    const int64_t lane = c % kLanes;
    channels.push_back(
        {block.total[lane], block.squares[lane], block.drift[lane], block.excursion[lane]});
  }
}

std::vector<BoundedValue> SumChannels(const Terms& terms, const Rounding& rounding) {
  const Survey survey(terms);
  const auto count = static_cast<double>(RowsOf(terms.like.shape()));
  Values tolerances;
  for (const ChannelSurvey& channel : survey.channels)
    tolerances.push_back(channel.RunTolerance(rounding));
  const std::vector<Runs> runs = CountRuns(terms, tolerances);

  std::vector<BoundedValue> sums;
  for (int64_t c = 0; c < std::ssize(tolerances); ++c) {
    const ChannelSurvey& channel = survey.channels[c];
    sums.push_back(channel.Sum(count, runs[c / kLanes].count[c % kLanes],
                               survey.samples.PairsIn(c, channel.PairTolerance(rounding)),
                               rounding));
  }
  return sums;
}

std::vector<BoundedValue> SumsOf(const Evidence& evidence, const Recorded& tensor,
                                 const Nchw& kept) {
  return Shared(evidence, SharedSums::Of::kElements, {tensor}, kept,
                [&] { return SumChannels(Terms::Of(tensor.GroupedBy(kept)), evidence.rounding); });
}

std::vector<BoundedValue> CenteredProductsOf(const Evidence& evidence, const Recorded& x,
                                             const Recorded& dy, const Recorded& means) {
  const auto term = [](double value, double gradient, double mean) {
    return gradient * (value - mean);
  };
  return Shared(evidence, SharedSums::Of::kCenteredProducts, {x, dy, means}, means.shape(),
                [&] { return SumsOver(means.shape(), evidence.rounding, term, x, dy, means); });
}

Moments MomentsOf(const Evidence& evidence, const Recorded& x, const Recorded& own_means) {
  const Rounding& rounding = evidence.rounding;
  const Nchw& kept = own_means.shape();
  const double count = static_cast<double>(x.size()) / static_cast<double>(own_means.size());
  Moments moments{SumsOf(evidence, x, kept)};
  Values centers;
  for (BoundedValue& mean : moments.means)
    mean = {centers.emplace_back(mean.exact / count), mean.bound / count};
  const auto term = [](double value, double mean) { return (value - mean) * (value - mean); };
  moments.variances = Shared(evidence, SharedSums::Of::kSquaredDeviations, {x}, kept, [&] {
    return SumsOver(kept, rounding, term, x, Recorded(kept, centers));
  });
  for (int64_t j = 0; j < own_means.size(); ++j)
    moments.variances[j] =
        VarianceOf(moments.variances[j], count, centers[j], own_means[j], rounding);
  return moments;
}

}  // namespace zooparity::audit
