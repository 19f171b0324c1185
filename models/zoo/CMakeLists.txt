zooparity_library(zoo
  SOURCES convnext.cc densenet.cc efficientnet.cc every_layer.cc mobilenet.cc module_paths.cc
          resnet.cc squeezenet.cc stem.cc swin.cc tokens.cc transformers_names.cc vgg.cc vit.cc
          weight_names.cc zoo.cc
  DEPS zooparity_graph)
