#ifndef ZOOPARITY_BACKENDS_WORKER_OPTIONS_H_
#define ZOOPARITY_BACKENDS_WORKER_OPTIONS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// A value for each option that the backend described, already checked by the server.
using OptionValues = std::map<std::string, std::string>;

// The first choice is the default.
v1::BackendOption ChoiceOption(const std::string& key, const std::string& help,
                               const std::vector<std::string>& choices);

// Takes `words` as well as numbers. The default is the first word, or else the minimum.
v1::BackendOption NumberOption(const std::string& key, const std::string& help, int64_t minimum,
                               int64_t maximum, const std::vector<std::string>& words = {});

v1::BackendOption Swept(v1::BackendOption option, const std::vector<std::string>& values);

// `threads`, for backends that run on OpenMP, and what puts its value into effect.
v1::BackendOption ThreadsOption();
absl::StatusOr<int> UseThreads(const OptionValues& options);

// `dtype`, `loss_scale` and `fuse`, by which the server rewrites the step.
std::vector<v1::BackendOption> WithRewritingOptions(const std::string& wide_type,
                                                    std::vector<v1::BackendOption> own);
// Those that are not at their defaults.
OptionValues RewritingFacts(const OptionValues& options);

// `library`, which the server puts into effect.
v1::BackendOption LibraryOption();

// `strict`, for backends that run on a HostDevice.
v1::BackendOption StrictOption();

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_OPTIONS_H_
