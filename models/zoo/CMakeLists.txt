zooparity_library(zoo
  SOURCES densenet.cc every_layer.cc mobilenet.cc resnet.cc squeezenet.cc stem.cc vgg.cc
          weight_names.cc zoo.cc
  DEPS zooparity_graph)
