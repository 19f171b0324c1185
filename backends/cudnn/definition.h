#ifndef ZOOPARITY_BACKENDS_CUDNN_DEFINITION_H_
#define ZOOPARITY_BACKENDS_CUDNN_DEFINITION_H_

#include "backends/worker/worker.h"

namespace zooparity::cudnn {

// Needs no CUDA, so that a build without it describes and checks the same options.
BackendDefinition Definition(const decltype(BackendDefinition::create)& create);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_DEFINITION_H_
