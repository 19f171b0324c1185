#include "backends/cudnn/graph_api.h"

namespace zooparity::cudnn {

GraphObject::GraphObject(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  status_ = CALL(cudnnBackendCreateDescriptor, type, &descriptor);
  if (status_.ok()) descriptor_.reset(descriptor, cudnnBackendDestroyDescriptor);
}

GraphObject& GraphObject::SetObjects(Attribute name, const std::vector<GraphObject>& others) {
  std::vector<cudnnBackendDescriptor_t> descriptors;
  descriptors.reserve(others.size());
  for (const GraphObject& other : others)
    descriptors.push_back(dependencies_.emplace_back(other).get());
  return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
             std::span<const cudnnBackendDescriptor_t>(descriptors));
}

absl::StatusOr<GraphObject> GraphObject::Finalize() {
  RETURN_IF_ERROR(status_);
  RETURN_IF_ERROR(CALL(cudnnBackendFinalize, get()));
  return *this;
}

absl::StatusOr<int64_t> GraphObject::GetNumber(Attribute name) const {
  int64_t number = 0;
  RETURN_IF_ERROR(
      CALL(cudnnBackendGetAttribute, get(), name, CUDNN_TYPE_INT64, 1, nullptr, &number));
  return number;
}

absl::StatusOr<std::vector<GraphObject>> GraphObject::GetObjects(
    Attribute name, cudnnBackendDescriptorType_t type) const {
  int64_t count = 0;
  RETURN_IF_ERROR(CALL(cudnnBackendGetAttribute, get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0,
                       &count, nullptr));
  if (count == 0) return std::vector<GraphObject>();
  return Fetch(name, type, count);
}

absl::StatusOr<GraphObject> GraphObject::GetObject(Attribute name,
                                                   cudnnBackendDescriptorType_t type) const {
  ASSIGN_OR_RETURN(const std::vector<GraphObject> objects, Fetch(name, type, 1));
  if (objects.empty()) return absl::InternalError("cuDNN left out a descriptor");
  return objects.front();
}

// cuDNN fills in descriptors that the caller has created.
absl::StatusOr<std::vector<GraphObject>> GraphObject::Fetch(Attribute name,
                                                            cudnnBackendDescriptorType_t type,
                                                            int64_t most) const {
  std::vector<GraphObject> objects;
  std::vector<cudnnBackendDescriptor_t> descriptors;
  for (int64_t i = 0; i < most; ++i) {
    GraphObject& object = objects.emplace_back(type);
    RETURN_IF_ERROR(object.status_);
    object.dependencies_.push_back(*this);
    descriptors.push_back(object.get());
  }
  int64_t count = 0;
  RETURN_IF_ERROR(CALL(cudnnBackendGetAttribute, get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                       &count, descriptors.data()));
  objects.erase(objects.begin() + std::min(count, most), objects.end());
  return objects;
}

}  // namespace zooparity::cudnn
