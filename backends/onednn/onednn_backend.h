#ifndef ZOOPARITY_BACKENDS_ONEDNN_ONEDNN_BACKEND_H_
#define ZOOPARITY_BACKENDS_ONEDNN_ONEDNN_BACKEND_H_

#include "backends/worker/worker.h"

namespace zooparity::onednn {

BackendDefinition Definition();

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_ONEDNN_BACKEND_H_
