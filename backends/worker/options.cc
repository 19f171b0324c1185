#include "backends/worker/options.h"

#include <omp.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/program/formats.h"

namespace zooparity {

v1::BackendOption ChoiceOption(const std::string& key, const std::string& help,
                               const std::vector<std::string>& choices) {
  v1::BackendOption option;
  option.set_key(key);
  option.set_help(help);
  if (!choices.empty()) option.set_default_value(choices.front());
  option.mutable_choices()->Assign(choices.begin(), choices.end());
  return option;
}

v1::BackendOption NumberOption(const std::string& key, const std::string& help, int64_t minimum,
                               int64_t maximum, const std::vector<std::string>& words) {
  v1::BackendOption option = ChoiceOption(key, help, words);
  if (words.empty()) option.set_default_value(absl::StrCat(minimum));
  option.set_minimum(minimum);
  option.set_maximum(maximum);
  return option;
}

v1::BackendOption Swept(v1::BackendOption option, const std::vector<std::string>& values) {
  option.mutable_swept()->Assign(values.begin(), values.end());
  return option;
}

// Three divides few lengths evenly.
v1::BackendOption ThreadsOption() {
  return Swept(NumberOption("threads", "OpenMP threads", 1, 1024, {"all"}), {"all", "1", "3"});
}

std::vector<v1::BackendOption> WithRewritingOptions(const std::string& wide_type,
                                                    std::vector<v1::BackendOption> own) {
  own.push_back(ChoiceOption("dtype", "of products and images; weights and statistics stay wide",
                             {wide_type, "bf16", "f16"}));
  own.push_back(NumberOption("loss_scale", "for f16: the factor on each gradient", 1, 1 << 24));
  own.back().set_default_value("128");
  own.push_back(ChoiceOption("fuse",
                             "run a convolution or a batch norm and what follows it as one kernel",
                             {"off", "on"}));
  return own;
}

OptionValues RewritingFacts(const OptionValues& options) {
  OptionValues facts;
  if (!options.contains("dtype")) return facts;
  const std::string& dtype = options.at("dtype");
  const DataType type = FormatNamed(dtype).value();
  if (IsNarrow(type)) facts["dtype"] = dtype;
  if (NeedsLossScaling(type)) facts["loss_scale"] = options.at("loss_scale");
  if (options.at("fuse") == "on") facts["fuse"] = "on";
  return facts;
}

v1::BackendOption LibraryOption() {
  v1::BackendOption option = ChoiceOption(
      "library", "another build of it: the shared library, or its folder", {"default"});
  option.set_takes_path(true);
  return option;
}

v1::BackendOption StrictOption() {
  return ChoiceOption("strict",
                      "unmapped pages behind each buffer, so that reading too far crashes",
                      {"off", "on"});
}

absl::StatusOr<int> UseThreads(const OptionValues& options) {
  const std::string& wanted = options.at("threads");
  const int limit = omp_get_thread_limit();
  const int threads = wanted == "all" ? std::min(omp_get_max_threads(), limit) : std::stoi(wanted);
  // oneDNN waits for ever at its barriers if OpenMP grants fewer threads than it counted on.
  if (threads > limit) {
    return absl::UnavailableError(absl::StrCat("OMP_THREAD_LIMIT allows only ", limit, " threads"));
  }
  omp_set_dynamic(0);
  omp_set_max_active_levels(1);
  omp_set_num_threads(threads);
  return threads;
}

}  // namespace zooparity
