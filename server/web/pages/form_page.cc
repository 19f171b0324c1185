#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/zoo/zoo.h"
#include "server/web/forms/dropped_files.h"
#include "server/web/forms/submission.h"
#include "server/web/pages/pages.h"
#include "server/web/pages/view_parts.h"

namespace zooparity {
namespace {

using Options = std::vector<std::pair<std::string, std::string>>;

// The other fields that are neither files nor sides are folded away.
constexpr std::array<std::string_view, 5> kUsualFlags = {"mode", "batch", "image-size", "steps",
                                                         "seed"};
constexpr const char* kFirstModel = "resnet18_v1";

// Empty for a field that takes more than a few words.
std::vector<std::string> ChoicesOf(const RequestField& field) {
  const v1::Setting& setting = field.setting();
  if (setting.has_min()) return {};
  std::vector<std::string> words(setting.choices().begin(), setting.choices().end());
  const auto* const type = field.descriptor().enum_type();
  for (int index = 1; type != nullptr && index < type->value_count(); ++index) {
    v1::Comparison example;
    v1::Comparison::GetReflection()->SetEnum(&example, &field.descriptor(), type->value(index));
    words.push_back(field.Texts(example).front());
  }
  return words;
}

bool IsSwitch(const RequestField& field) {
  return field.descriptor().cpp_type() == google::protobuf::FieldDescriptor::CPPTYPE_BOOL;
}

std::vector<std::string> LinesIn(const UrlFields& query, const std::string& name) {
  return absl::StrSplit(absl::StrJoin(query.All(name), "\n"), '\n', absl::SkipWhitespace());
}

// A form that dropped a part of its link would run other work than the link asks for.
absl::Status CheckLink(const UrlFields& query, const std::vector<RequestField>& fields) {
  for (const auto& [name, value] : query.pairs) {
    if (name == "token" || name == "ticket" || name == kLabelField) continue;
    const auto field = std::ranges::find(
        fields, name, [](const RequestField& each) { return each.setting().flag(); });
    if (field == fields.end()) return Refusal("this server's form has no field ", Quoted(name));
    if (!field->descriptor().is_repeated() && query.All(name).size() > 1)
      return Refusal("the link gives ", name, " more than once");
    if (IsSwitch(*field) && value != "true" && value != "false")
      return Refusal(name, " must be true or false, and not ", Quoted(value));
  }
  return absl::OkStatus();
}

View ControlOf(const RequestField& field, const UrlFields& query) {
  const v1::Setting& setting = field.setting();
  const std::string value = absl::StrJoin(query.All(setting.flag()), ",");
  const std::string usual = absl::StrJoin(setting.default_value(), ", ");
  const std::vector<std::string> choices = ChoicesOf(field);
  Options options = {{"", usual.empty() ? "default" : usual}};
  for (const std::string& choice : choices) {
    if (choice != usual) options.emplace_back(choice, choice);
  }
  // A link's value is submitted as it is, and refused there if it is no choice.
  if (value != usual && std::ranges::count(options, value, &Options::value_type::first) == 0)
    options.emplace_back(value, value);
  const bool is_switch = IsSwitch(field);
  const bool is_lines = field.descriptor().is_repeated() && !field.IsNumberList();
  // The help of a field whose default depends on the model says so, in brackets.
  const bool shows_default = !usual.empty() && !setting.help().ends_with("]");
  return {{"flag", setting.flag()},
          {"label", absl::StrReplaceAll(setting.flag(), {{"-", " "}})},
          {"help", setting.help()},
          {"value", value},
          {"lines", LinesIn(query, setting.flag())},
          {"is_checked", value == "true"},
          {"example", shows_default                      ? usual
                      : is_lines || field.IsNumberList() ? field.Placeholder()
                                                         : ""},
          {"is_switch", is_switch},
          {"is_lines", is_lines},
          {"is_choice", !choices.empty()},
          {"is_text", !is_switch && !is_lines && choices.empty()},
          {"options", OptionsOf(options, value)}};
}

View BackendOf(const v1::BackendInfo& backend) {
  View keys = View::array();
  for (const v1::BackendOption& option : backend.options()) {
    std::vector<std::string> others(option.choices().begin(), option.choices().end());
    std::erase(others, option.default_value());
    const bool is_text = option.has_maximum() || option.takes_path();
    keys.push_back({{"key", option.key()},
                    {"help", is_text ? absl::StrCat(option.help(), " (", AllowedValues(option), ")")
                                     : option.help()},
                    {"default", option.default_value()},
                    {"is_text", is_text},
                    {"others", others}});
  }
  return {{"name", backend.name()},
          {"summary", backend.summary()},
          {"is_available", backend.available()},
          {"reason", backend.reason()},
          {"keys", keys}};
}

// The API's default, if both of those sides can run here. Otherwise oneDNN in two layouts.
std::vector<std::string> FirstSides(const v1::ListBackendsResponse& all) {
  const auto can_run = [&](const std::string& name) {
    const auto found = std::ranges::find(all.backends(), name, &v1::BackendInfo::name);
    return found != all.backends().end() && found->available();
  };
  const auto& usual = FindFlag("backend")->setting().default_value();
  if (std::ranges::all_of(usual, can_run)) return {usual.begin(), usual.end()};
  return {"onednn", "onednn:layout=nchw"};
}

}  // namespace

v1::ListBackendsResponse Pages::Backends() {
  constexpr std::chrono::minutes kLifetime(1);
  const std::lock_guard lock(backends_mutex_);
  if (!backends_ || backends_->first + kLifetime < Clock::now())
    backends_.emplace(Clock::now(), api_.ListBackends());
  return backends_->second;
}

absl::StatusOr<Response> Pages::Form(const Request& request) {
  const UrlFields& query = request.query;
  const std::vector<RequestField> fields = FormFields(api_);
  RETURN_IF_ERROR(CheckLink(query, fields));
  View view = {{"title", "New comparison"},
               {"at_new", true},
               {"upload_limit", api_.chunks().capacity()},
               {"most_files", kMostDroppedFiles},
               {"label_lines", LinesIn(query, kLabelField)}};
  for (const RequestField& field : fields) {
    const std::string& flag = field.setting().flag();
    View control = ControlOf(field, query);
    if (field.setting().is_path()) {
      control["files_name"] = FilesName(field);
      control["is_" + flag] = true;
      view["files"].push_back(std::move(control));
    } else if (flag != "backend") {
      const bool is_usual = std::ranges::count(kUsualFlags, flag) > 0;
      // A link must not set what its reader cannot see.
      if (!is_usual && !query.All(flag).empty()) view["is_unfolded"] = true;
      view[is_usual                       ? "usual"
           : control["is_switch"] == true ? "switches"
                                          : "further"]
          .push_back(control);
    }
  }
  if (!query.All(kLabelField).empty()) view["is_unfolded"] = true;
  Options models;
  for (const ZooModel& model : zooparity::Zoo()) models.emplace_back(model.name, model.name);
  const std::string model = query.Get("model").empty() ? kFirstModel : query.Get("model");
  if (std::ranges::count(models, model, &Options::value_type::first) == 0)
    models.emplace_back(model, model);
  view["models"] = OptionsOf(models, model);

  const v1::ListBackendsResponse backends = Backends();
  for (const v1::BackendInfo& backend : backends.backends())
    view["backends"].push_back(BackendOf(backend));
  view["first_sides"] = query.All("backend").empty() ? FirstSides(backends) : query.All("backend");
  return RenderPage("new.html", std::move(view), request);
}

}  // namespace zooparity
