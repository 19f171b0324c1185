zooparity_library(zoo SOURCES densenet.cc resnet.cc stem.cc zoo.cc DEPS zooparity_graph)
