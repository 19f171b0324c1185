#ifndef ZOOPARITY_MODELS_ZOO_STEM_H_
#define ZOOPARITY_MODELS_ZOO_STEM_H_

#include "models/graph/graph_builder.h"

// What the models of the zoo have in common.

namespace zooparity {

// Whose model zoo an architecture is from.
enum class Vendor { kGluon, kTorchvision };

struct ModelSize {
  int64_t batch = 1;
  int64_t image_size = 224;
  int64_t classes = 1000;
  // The share that dropout zeroes: after each dense layer of a DenseNet, and before the classifier
  // of any other model. For a model that has dropout of its own, 0 keeps that.
  double dropout = 0;

  Shape ImageShape() const { return {batch, 3, image_size, image_size}; }
  double DropoutOr(double own) const { return dropout > 0 ? dropout : own; }
};

// A square window, padded so that at stride 1 the map keeps its size.
Slides Padded(int64_t size, int64_t stride = 1);

// Batch norm and ReLU, named PREFIX.bnSUFFIX and PREFIX.reluSUFFIX.
NodeId Activate(GraphBuilder& graph, const std::string& prefix, const std::string& suffix,
                NodeId x);

// A 7x7 convolution, batch norm, ReLU and max pooling: a quarter of the height and width.
NodeId Stem(GraphBuilder& graph, NodeId images, int64_t channels, GraphBuilder::Fan fan);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_STEM_H_
