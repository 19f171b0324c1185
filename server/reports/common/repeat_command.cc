#include "server/reports/common/repeat_command.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/names.h"
#include "models/zoo/zoo.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// The fields that a command has to give, to make the same request.
v1::Comparison WithoutImplied(const v1::Comparison& request) {
  v1::Comparison given = request;
  for (const RequestField& field : RequestFields()) {
    // The sides are named even if they are the default ones.
    if (!field.descriptor().is_repeated() &&
        std::ranges::equal(field.Texts(request), field.setting().default_value()))
      field.Clear(given);
  }
  ClearFieldsWith(&v1::Setting::omit_from_repeat, given);
  ClearFieldsWith(&v1::Setting::writes_files, given);
  if (HasOnlyTraces(request)) {
    ClearFieldsWith(&v1::Setting::defines_work, given);
    given.clear_repeat();
    return given;
  }
  // Adam has another default.
  if (!request.optimizer().empty()) given.set_lr(request.lr());
  if (request.until_fail()) given.set_repeat(request.repeat());
  if (FindZooModel(request.model()).ok()) {
    if (request.loss() == v1::LOSS_CROSS_ENTROPY) given.clear_loss();
  } else {
    // A model's file has defaults of its own.
    if (request.has_image_size()) given.set_image_size(request.image_size());
    given.clear_classes();
  }
  return given;
}

bool NamesFiles(const v1::Comparison& request) {
  v1::Comparison paths = request;
  if (FindZooModel(request.model()).ok()) paths.clear_model();
  return !TracePaths(request).empty() ||
         std::ranges::any_of(FieldsWith(&v1::Setting::is_path),
                             [&](const RequestField& field) { return field.IsSet(paths); });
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
  const v1::Comparison given = WithoutImplied(request);
  std::string command = "zooparity compare";
  for (const RequestField& field : RequestFields()) {
    if (field.setting().flag().empty()) continue;
    for (const std::string& text : field.Texts(given)) {
      absl::StrAppend(&command, " ", field.Label());
      if (!field.Placeholder().empty()) absl::StrAppend(&command, " ", ShellWord(text));
    }
  }
  if (server.empty()) return command;
  return absl::StrCat(command, " --server ", ShellWord(server),
                      NamesFiles(given) && request.uploads().empty() ? " --no-upload" : "");
}

}  // namespace zooparity
