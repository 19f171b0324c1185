#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_TABLE_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_TABLE_H_

#include <cstdint>

#include "judge/rules/kernel.h"

namespace zooparity::gpu_audit {

// A tensor on the GPU in fp32, with a row for each pixel of each sample. A recorded tensor is
// copied channels last, whatever its layout was. Neighbouring threads take neighbouring channels,
// and so read neighbouring memory.
struct Table {
  ZOOPARITY_HOST_DEVICE int pixels() const { return h * w; }
  ZOOPARITY_HOST_DEVICE int rows() const { return n * h * w; }
  ZOOPARITY_HOST_DEVICE int size() const { return rows() * c; }

  ZOOPARITY_HOST_DEVICE double operator()(int row, int channel) const {
    return values[row * row_stride + channel * channel_stride];
  }
  ZOOPARITY_HOST_DEVICE double At(int64_t sample, int64_t channel, int64_t pixel) const {
    return (*this)(static_cast<int>(sample * pixels() + pixel), static_cast<int>(channel));
  }
  ZOOPARITY_HOST_DEVICE int IndexOf(int row, int channel) const {
    return (row / pixels() * c + channel) * pixels() + row % pixels();
  }
  // By row-major index.
  ZOOPARITY_HOST_DEVICE double operator[](int64_t index) const {
    const int plane = static_cast<int>(index) / pixels();
    return At(plane / c, plane % c, static_cast<int>(index) % pixels());
  }

  // Null for a tensor that is not there.
  float* values = nullptr;
  int n = 0, c = 0, h = 0, w = 0;
  int row_stride = c, channel_stride = 1;
};

// Which rows of x and y the windows of a pooling or a convolution join.
struct Windows {
  struct Axis {
    int size, stride, padding, dilation;
    int x_length, y_length;

    // Outside of x for padding.
    ZOOPARITY_HOST_DEVICE int Under(int y, int tap) const {
      return y * stride - padding + tap * dilation;
    }
    // The window that has `x` under this tap; -1 if there is none.
    ZOOPARITY_HOST_DEVICE int Over(int x, int tap) const {
      const int start = x - Under(0, tap);
      return start >= 0 && start % stride == 0 && start / stride < y_length ? start / stride : -1;
    }
    ZOOPARITY_HOST_DEVICE bool IsInside(int x) const { return x >= 0 && x < x_length; }

    template <typename Visit>
    ZOOPARITY_HOST_DEVICE void ForEachOver(int x, const Visit& visit) const {
      const int last = (x + padding) / stride;
      for (int y = last < y_length ? last : y_length - 1; y >= 0; --y) {
        const int offset = x - Under(y, 0), tap = dilation == 1 ? offset : offset / dilation;
        if (tap >= size) return;
        if (tap * dilation == offset) visit(y, tap);
      }
    }
  };

  ZOOPARITY_HOST_DEVICE int taps() const { return down.size * across.size; }

  // The row of x under one tap of a window; -1 for padding.
  ZOOPARITY_HOST_DEVICE int Under(int y_row, int tap) const {
    const int line = y_row / across.y_length,
              h = down.Under(line % down.y_length, tap / across.size),
              w = across.Under(y_row % across.y_length, tap % across.size);
    if (!down.IsInside(h) || !across.IsInside(w)) return -1;
    return (line / down.y_length * down.x_length + h) * across.x_length + w;
  }

  // The row of y that has `x_row` under one tap of its window; -1 if there is none.
  ZOOPARITY_HOST_DEVICE int Over(int x_row, int tap) const {
    const int line = x_row / across.x_length,
              h = down.Over(line % down.x_length, tap / across.size),
              w = across.Over(x_row % across.x_length, tap % across.size);
    if (h < 0 || w < 0) return -1;
    return (line / down.x_length * down.y_length + h) * across.y_length + w;
  }

  ZOOPARITY_HOST_DEVICE int Linked(audit::Direction direction, int row, int tap) const {
    return direction == audit::Direction::kForward ? Under(row, tap) : Over(row, tap);
  }

  // Calls visit(row of x, tap) for all of a window but the padding, in row-major order.
  template <typename Visit>
  ZOOPARITY_HOST_DEVICE void ForEachUnder(int y_row, const Visit& visit) const {
    for (int tap = 0; tap < taps(); ++tap) {
      if (const int x_row = Under(y_row, tap); x_row >= 0) visit(x_row, tap);
    }
  }

  // Calls visit(row of y, tap) for each window that has `x_row` under it.
  template <typename Visit>
  ZOOPARITY_HOST_DEVICE void ForEachOver(int x_row, const Visit& visit) const {
    const int line = x_row / across.x_length, first = line / down.x_length * down.y_length;
    down.ForEachOver(line % down.x_length, [&](int h, int tap_down) {
      across.ForEachOver(x_row % across.x_length, [&](int w, int tap_across) {
        visit((first + h) * across.y_length + w, tap_down * across.size + tap_across);
      });
    });
  }

  // Calls visit(row, tap) for each row that a row of the direction's result is made from.
  template <typename Visit>
  ZOOPARITY_HOST_DEVICE void ForEachLinked(audit::Direction direction, int row,
                                           const Visit& visit) const {
    direction == audit::Direction::kForward ? ForEachUnder(row, visit) : ForEachOver(row, visit);
  }

  Axis down, across;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_TABLE_H_
