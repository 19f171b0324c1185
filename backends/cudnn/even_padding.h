#ifndef ZOOPARITY_BACKENDS_CUDNN_EVEN_PADDING_H_
#define ZOOPARITY_BACKENDS_CUDNN_EVEN_PADDING_H_

#include <algorithm>
#include <cstdlib>

#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {

// Few of cuDNN's engines take uneven padding, and its pooling does not. So, as in the frameworks,
// what one end has more than the other is added to a copy of the images.
class EvenPadding {
 public:
  // `images` are x or its gradient.
  EvenPadding(KernelBuilder& kernel, const Memory& images, const Slides& uneven)
      : kernel_(kernel), images_(images), padded_(images), inside_(images), window_(uneven) {
    Shape shape = images.shape;
    for (const auto& [axis, slide] : {std::pair(2, &window_.rows), {3, &window_.columns}}) {
      shape[axis] += std::abs(slide->extra_end_padding);
      slide->padding = std::min(slide->padding, slide->end_padding());
      slide->extra_end_padding = 0;
    }
    if (shape == images.shape) return;
    padded_ = kernel.Scratch(shape, kernel.Preferred(shape), images.type);
    inside_ = padded_.Part(2, uneven.rows.padding - window_.rows.padding, images.shape[2])
                  .Part(3, uneven.columns.padding - window_.columns.padding, images.shape[3]);
  }

  const Slides& window() const { return window_; }
  const Memory& padded() const { return padded_; }

  void ThenPad() const {
    if (padded_.shape == images_.shape) return;
    kernel_.ThenZero(padded_);
    kernel_.ThenCopy(images_, inside_);
  }

  void ThenCrop() const {
    if (padded_.shape != images_.shape) kernel_.ThenCopy(inside_, images_);
  }

 private:
  KernelBuilder& kernel_;
  Memory images_, padded_, inside_;
  Slides window_;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_EVEN_PADDING_H_
