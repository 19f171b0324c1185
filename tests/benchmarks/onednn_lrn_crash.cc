// Creates the gradient of an LRN in NHWC with the library alone, for shrinking windows. With
// AVX-512 it dies on a window of one channel, before anything has run.

#include <iostream>

#include "backends/onednn/api.h"

int main() {
  namespace onednn = zooparity::onednn;
  try {
    constexpr auto kAcross = dnnl::algorithm::lrn_across_channels;
    const onednn::Desc data({2, 6, 5, 10}, dnnl::memory::data_type::f32, onednn::Tag::nhwc);
    for (const int64_t size : {5, 3, 1}) {
      const auto forward =
          onednn::DescribeUnary<dnnl::lrn_forward>(kAcross, data, size, 0.3F, 0.75F, 1.5F);
      const auto backward = onednn::DescribeUnaryBackward<dnnl::lrn_backward>(
          forward, kAcross, data, size, 0.3F, 0.75F, 1.5F);
      std::cout << "size " << size << ", " << backward.impl_info_str() << ": " << std::flush;
      const dnnl::lrn_backward primitive(backward);
      std::cout << "created\n";
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
