#ifndef ZOOPARITY_BACKENDS_ONEDNN_BENCHDNN_H_
#define ZOOPARITY_BACKENDS_ONEDNN_BENCHDNN_H_

#include <map>
#include <string>

#include "backends/backend.h"
#include "backends/onednn/api.h"

// The command that runs a primitive in benchdnn, oneDNN's own test driver. Its maintainers ask for
// one in each bug report.

namespace zooparity::onednn {

// The environment and the program's name, and a space.
std::string BenchdnnPrefix(const std::string& isa, int threads);

// `operands` are those of the operation's main primitive, by DNNL_ARG_*. `image_tag` is the layout
// that was asked of a convolution. It is empty for an operation that has no command.
std::string BenchdnnArguments(const Problem& problem, Tag image_tag,
                              const std::map<int, Desc>& operands);

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_BENCHDNN_H_
