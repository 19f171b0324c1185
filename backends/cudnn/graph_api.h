#ifndef ZOOPARITY_BACKENDS_CUDNN_GRAPH_API_H_
#define ZOOPARITY_BACKENDS_CUDNN_GRAPH_API_H_

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cudnn/status.h"

namespace zooparity::cudnn {

// A descriptor of cuDNN's graph API: a typed bag of attributes. The first error of the setters is
// kept for Finalize. Copies share the descriptor.
class GraphObject {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit GraphObject(cudnnBackendDescriptorType_t type);

  template <typename T>
  GraphObject& Set(Attribute name, cudnnBackendAttributeType_t type, std::span<const T> values) {
    if (status_.ok()) {
      status_ =
          CALL(cudnnBackendSetAttribute, get(), name, type, std::ssize(values), values.data());
    }
    return *this;
  }
  template <typename T>
  GraphObject& Set(Attribute name, cudnnBackendAttributeType_t type, const T& value) {
    return Set(name, type, std::span(&value, 1));
  }
  GraphObject& SetNumbers(Attribute name, const std::vector<int64_t>& numbers) {
    return Set(name, CUDNN_TYPE_INT64, std::span(numbers));
  }
  // Keeps `others` alive.
  GraphObject& SetObjects(Attribute name, const std::vector<GraphObject>& others);
  GraphObject& SetObject(Attribute name, const GraphObject& other) {
    return SetObjects(name, {other});
  }

  absl::StatusOr<GraphObject> Finalize();

  // At most `most` plain values.
  template <typename T>
  absl::StatusOr<std::vector<T>> Get(Attribute name, cudnnBackendAttributeType_t type,
                                     int64_t most) const {
    std::vector<T> values(most);
    int64_t count = 0;
    RETURN_IF_ERROR(CALL(cudnnBackendGetAttribute, get(), name, type, most, &count, values.data()));
    values.resize(std::min(count, most));
    return values;
  }
  absl::StatusOr<int64_t> GetNumber(Attribute name) const;
  absl::StatusOr<std::vector<GraphObject>> GetObjects(Attribute name,
                                                      cudnnBackendDescriptorType_t type) const;
  absl::StatusOr<GraphObject> GetObject(Attribute name, cudnnBackendDescriptorType_t type) const;

  cudnnBackendDescriptor_t get() const { return descriptor_.get(); }

 private:
  absl::StatusOr<std::vector<GraphObject>> Fetch(Attribute name, cudnnBackendDescriptorType_t type,
                                                 int64_t most) const;

  // First, so that they outlive the descriptor.
  std::vector<GraphObject> dependencies_;
  Owned<cudnnBackendDescriptor_t> descriptor_;
  absl::Status status_;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_GRAPH_API_H_
