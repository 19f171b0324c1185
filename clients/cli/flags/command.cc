#include "clients/cli/flags/command.h"

#include <CLI/CLI.hpp>

#include <iostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "server/engine/request/fields.h"

namespace zooparity::cli {
namespace {

using Texts = Command::Texts;

std::string RefuseEmpty(const std::string& value) { return value.empty() ? "it is empty" : ""; }

CLI::Option* AddList(CLI::App& app, const std::string& name,
                     const std::function<void(const Texts&)>& set, const std::string& type,
                     const std::string& help) {
  return app.add_option_function<Texts>(name, set, help)
      ->type_name(type)
      ->allow_extra_args(false)
      ->check(RefuseEmpty);
}

template <typename Number>
Number ParseInRange(const std::string& name, const std::string& text, Number least, Number most) {
  const absl::StatusOr<Number> number = ParseNumber<Number>(text);
  if (number.ok() && *number >= least && *number <= most) return *number;
  throw CLI::ValidationError(name, absl::StrFormat("'%s' is not a number from %.0f to %.0f", text,
                                                   1.0 * least, 1.0 * most));
}

Texts ChoicesOf(const RequestField& field) {
  Texts choices(field.setting().choices().begin(), field.setting().choices().end());
  const google::protobuf::EnumDescriptor* const values = field.descriptor().enum_type();
  // The first value of an enum means that it is unspecified.
  for (int i = 1; values != nullptr && i < values->value_count(); ++i) {
    v1::Comparison example;
    v1::Comparison::GetReflection()->SetEnum(&example, &field.descriptor(), values->value(i));
    choices.push_back(field.Texts(example).at(0));
  }
  return choices;
}

}  // namespace

Flag Flag::Required() const { return Flag(option_->required()); }
Flag Flag::Needs(const std::string& other) const { return Flag(option_->needs(other)); }
Flag Flag::Excludes(const std::string& other) const { return Flag(option_->excludes(other)); }
Flag Flag::Group(const std::string& name) const { return Flag(option_->group(name)); }

struct Command::Handlers {
  // Of the command that was chosen.
  std::function<absl::StatusOr<Exit>()> action;
  // By the name of the subcommand.
  std::map<std::string, std::function<void(const absl::Status&, const Texts&)>> on_bad_arguments;
  std::map<const CLI::Option*, Texts> choices;
};

absl::StatusOr<Exit> Command::RunProgram(const std::string& help,
                                         const std::function<void(Command)>& declare, int argc,
                                         char** argv) {
  CLI::App app(help, "zooparity");
  app.set_version_flag("--version", std::string("zooparity ") + ProjectVersion());
  app.require_subcommand(0, 1);
  Handlers handlers;
  declare(Command(&app, &handlers));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& asked_for_help) {
    app.exit(asked_for_help);
    return Exit::kPass;
  } catch (const CLI::ParseError& error) {
    absl::Status refusal = Refusal(error.what(), " (see --help)");
    if (argc > 1 && handlers.on_bad_arguments.contains(argv[1]))
      handlers.on_bad_arguments.at(argv[1])(refusal, Texts(argv + 2, argv + argc));
    return refusal;
  }
  if (handlers.action) return handlers.action();
  std::cerr << app.help();
  return Exit::kBadInput;
}

Command Command::Add(const std::string& name, const std::string& help,
                     const std::string& footer) const {
  return {app_->add_subcommand(name, help)->footer(footer), handlers_};
}

Command Command::AddHidden(const std::string& name, const std::string& help) const {
  return {app_->add_subcommand(name, help)->group(""), handlers_};
}

Command Command::AddFamily(const std::string& name, const std::string& help) const {
  return {app_->add_subcommand(name, help)->require_subcommand(1), handlers_};
}

Usage Command::Describe() const {
  Usage usage = {.name = app_->get_name(), .help = app_->get_description()};
  for (const CLI::Option* option : app_->get_options()) {
    // An empty group hides a flag.
    if (option->get_group().empty()) continue;
    usage.arguments.push_back(
        {.name = option->get_name(),
         .help = option->get_description(),
         .type = option->get_expected_max() == 0 ? "" : option->get_type_name(),
         .choices = handlers_->choices[option]});
  }
  const auto is_shown = [](CLI::App* each) { return !each->get_group().empty(); };
  for (CLI::App* subcommand : app_->get_subcommands(is_shown))
    usage.subcommands.push_back(Command(subcommand, handlers_).Describe());
  return usage;
}

void Command::SetAction(std::function<absl::StatusOr<Exit>()> action) const {
  app_->callback([handlers = handlers_, action = std::move(action)] { handlers->action = action; });
}

void Command::OnBadArguments(std::function<void(const absl::Status&, const Texts&)> handle) const {
  handlers_->on_bad_arguments[app_->get_name()] = std::move(handle);
}

void Command::BeginGroup(const std::string& name) const { app_->option_defaults()->group(name); }

Flag Command::Switch(const std::string& name, bool& value, const std::string& help) const {
  return Flag(app_->add_flag(name, value, help));
}

Flag Command::Switch(const std::string& name, const std::function<void()>& set,
                     const std::string& help) const {
  return Flag(app_->add_flag_callback(name, set, help));
}

Flag Command::Text(const std::string& name, std::string& value, const std::string& type,
                   const std::string& help) const {
  return Text(
      name, [&value](const std::string& text) { value = text; }, type, help);
}

Flag Command::Text(const std::string& name, const std::function<void(const std::string&)>& set,
                   const std::string& type, const std::string& help) const {
  return Flag(
      app_->add_option_function<std::string>(name, set, help)->type_name(type)->check(RefuseEmpty));
}

Flag Command::Choice(const std::string& name, std::string& value, const Texts& choices,
                     const std::string& help) const {
  CLI::Option* const option = app_->add_option(name, value, help);
  handlers_->choices[option] = choices;
  return Flag(option->type_name("NAME")->check(CLI::IsMember(choices).description("")));
}

Flag Command::List(const std::string& name, Texts& values, const std::string& type,
                   const std::string& help) const {
  return Flag(AddList(
      *app_, name, [&values](const Texts& texts) { values = texts; }, type, help));
}

Flag Command::Folders(const std::string& name, std::vector<std::filesystem::path>& folders,
                      const std::string& help) const {
  const auto set = [&folders](const Texts& texts) { folders.assign(texts.begin(), texts.end()); };
  return Flag(AddList(*app_, name, set, "DIR", help)
                  ->check(CLI::Validator(CLI::ExistingDirectory).description("")));
}

Flag Command::Labels(std::map<std::string, std::string>& labels, const std::string& help) const {
  const auto set = [&labels](const Texts& texts) {
    for (const std::string& text : texts) {
      const size_t equals = text.find('=');
      if (equals == 0 || equals == std::string::npos)
        throw CLI::ValidationError("--label", "'" + text + "' is not NAME=VALUE");
      labels[Printable(text.substr(0, equals))] = Printable(text.substr(equals + 1));
    }
  };
  return Flag(AddList(*app_, "--label", set, "NAME=VALUE", help));
}

Flag Command::Count(const std::string& name, const std::function<void(int)>& set,
                    const std::string& help) const {
  const auto parse = [name, set](const std::string& text) {
    set(ParseInRange(name, text, 1, 1'000'000'000));
  };
  return Text(name, parse, "N", help);
}

Flag Command::Seconds(const std::string& name, const std::function<void(double)>& set,
                      const std::string& help) const {
  constexpr double kYear = 31'536'000;
  const auto parse = [name, set](const std::string& text) {
    set(ParseInRange<double>(name, text, 0, double{kYear}));
  };
  return Text(name, parse, "SECONDS", help);
}

Flag Command::Field(const std::string& flag, v1::Comparison& request,
                    const std::string& help) const {
  const RequestField field = *FindFlag(flag);
  const std::string name = field.Label(), type = field.Placeholder(),
                    shown = help.empty() ? field.Help() : help;
  const auto set = [field, &request](const Texts& texts) {
    const absl::Status status = field.Parse(texts, request);
    if (!status.ok()) throw CLI::ValidationError(field.Label(), std::string(status.message()));
  };
  if (type.empty())
    return Switch(
        name, [set] { set({"true"}); }, shown);
  // Numbers may also follow each other with spaces.
  const Flag added =
      field.descriptor().is_repeated()
          ? Flag(AddList(*app_, name, set, type, shown)->allow_extra_args(field.IsNumberList()))
          : Text(
                name, [set](const std::string& text) { set({text}); }, type, shown);
  handlers_->choices[added.option_] = ChoicesOf(field);
  return added;
}

}  // namespace zooparity::cli
