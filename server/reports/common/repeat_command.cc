#include "server/reports/common/repeat_command.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/names.h"
#include "models/zoo/zoo.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// The shortest text that reads back as the same number.
template <typename Number>
std::string Exact(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace

std::string ShellWord(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("_-+=:,./@%").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  if (Printable(word) == word)
    return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
  return absl::StrCat("$'", Printable(absl::StrReplaceAll(word, {{"\\", "\\\\"}, {"'", "\\'"}})),
                      "'");
}

std::string RepeatCommand(const v1::Comparison& request, const std::string& server) {
  const v1::Comparison defaults = WithDefaults({});
  std::string command = "zooparity compare";
  const auto add = [&](const char* flag, const std::string& value, const std::string& usual = "") {
    if (value != usual) absl::StrAppend(&command, " ", flag, " ", ShellWord(value));
  };
  for (const auto& [name, budget] : std::map(request.budgets().begin(), request.budgets().end()))
    add("--budget", name + "=" + Exact(budget));
  for (const std::string& pattern : request.unchecked()) add("--unchecked", pattern);
  if (HasOnlyTraces(request)) {
    for (const std::string& backend : request.backends()) add("--backend", backend);
    add("--server", server);
    return command;
  }
  add("--preset", request.preset());
  add("--model", request.model());
  add("--weights", request.weights());
  add("--data", request.data());
  for (const std::string& backend : request.backends()) add("--backend", backend);
  add("--seed", Exact(request.seed()));
  // A file has defaults of its own.
  const bool is_file = !FindZooModel(request.model()).ok();
  add("--batch", Exact(request.batch()), Exact(defaults.batch()));
  if (request.has_image_size())
    add("--image-size", Exact(request.image_size()), is_file ? "" : Exact(defaults.image_size()));
  if (!is_file) add("--classes", Exact(request.classes()), Exact(defaults.classes()));
  const auto join = [](const auto& numbers) {
    return absl::StrJoin(numbers, ",",
                         [](std::string* text, double number) { *text += Exact(number); });
  };
  add("--mean", join(request.mean()));
  add("--std", join(request.std()));
  add("--resize", request.resize());
  if (request.loss() == v1::LOSS_SEEDED) add("--loss", "seeded");
  if (request.loss() == v1::LOSS_CROSS_ENTROPY && is_file) add("--loss", "cross-entropy");
  add("--steps", Exact(request.steps()), Exact(defaults.steps()));
  add("--mode", Name(request.mode()), Name(defaults.mode()));
  add("--lr", Exact(request.lr()), Exact(defaults.lr()));
  add("--momentum", Exact(request.momentum()), Exact(defaults.momentum()));
  add("--weight-decay", Exact(request.weight_decay()), Exact(defaults.weight_decay()));
  add("--timeout", Exact(request.timeout()), Exact(defaults.timeout()));
  add("--dropout", Exact(request.dropout()), Exact(defaults.dropout()));

  if (request.repeat() > 1 || request.until_fail()) add("--repeat", Exact(request.repeat()));
  if (request.seeds() > 1) add("--seeds", Exact(request.seeds()));
  if (request.until_fail()) command += " --until-fail";
  if (request.stress()) command += " --stress";
  if (request.explain()) command += " --explain";
  if (request.full_audit()) command += " --full-audit";
  if (request.strict_sums()) command += " --strict-sums";
  add("--judge", request.judge());
  if (request.profile()) command += " --profile";
  for (const std::string& fault : request.inject()) add("--inject", fault);
  if (request.keep_outputs()) command += " --keep-outputs";
  add("--host-kind", request.host_kind());
  for (const std::string& host : request.hosts()) add("--host", host);
  if (request.each_host()) command += " --each-host";
  add("--server", server);
  const bool names_files = is_file || !request.weights().empty() || !request.data().empty();
  if (!server.empty() && names_files && request.uploads().empty()) command += " --no-upload";
  return command;
}

}  // namespace zooparity
