#ifndef ZOOPARITY_BACKENDS_CUDNN_EVEN_PADDING_H_
#define ZOOPARITY_BACKENDS_CUDNN_EVEN_PADDING_H_

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {

// Few of cuDNN's engines take uneven padding, and its pooling does not. So, as in the frameworks,
// what one end has more than the other is added to a copy of the images.
class EvenPadding {
 public:
  // `images` are x or its gradient.
  EvenPadding(KernelBuilder& kernel, const Memory& images, const Slides& uneven)
      : kernel_(kernel), images_(images), padded_(images), inside_(images) {
    Shape shape = images.shape;
    const std::vector<Slide> given = uneven.Along(shape);
    std::vector<Slide> even = given;
    for (size_t i = 0; i < even.size(); ++i) {
      if (even[i].extra_end_padding != 0) shape[2 + i] += std::abs(even[i].extra_end_padding);
      even[i].padding = std::min(even[i].padding, even[i].end_padding());
      even[i].extra_end_padding = 0;
    }
    window_ = Slides::Of(even);
    if (shape == images.shape) return;
    inside_ = padded_ = kernel.Scratch(shape, kernel.Preferred(shape), images.type);
    for (int i = 0; i < std::ssize(even); ++i)
      inside_ = inside_.Part(2 + i, given[i].padding - even[i].padding, images.shape[2 + i]);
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
