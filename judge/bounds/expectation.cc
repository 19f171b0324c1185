#include "judge/bounds/expectation.h"

#include "core/recording/layout.h"

namespace zooparity::audit {

Expectation::Fill Expectation::Tiles(const Nchw& shape) const {
  if (fill) return std::cref(fill);
  const Shape axes = shape.axes();
  const auto in_place = [&](const Values& values) {
    return Recorded(DATA_TYPE_F64, axes, RowMajor(axes),
                    reinterpret_cast<const std::byte*>(values.data()));
  };
  return
      [exacts = in_place(exact), bounds = in_place(bound)](const Place& place, BoundedTile& tile) {
        exacts.Load(place, tile.exact);
        bounds.Load(place, tile.bound);
      };
}

void Expectation::MakeWhole(const Recorded& recorded) {
  if (!fill) return;
  exact.resize(recorded.size());
  bound.resize(recorded.size());
  BoundedTile tile;
  recorded.ForEachPlace([&](const Place& place) {
    fill(place, tile);
    Store(tile.exact, place, recorded.shape(), exact);
    Store(tile.bound, place, recorded.shape(), bound);
  });
  fill = nullptr;
}

}  // namespace zooparity::audit
