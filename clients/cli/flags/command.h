#ifndef ZOOPARITY_CLIENTS_CLI_FLAGS_COMMAND_H_
#define ZOOPARITY_CLIENTS_CLI_FLAGS_COMMAND_H_

#include <CLI/CLI.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/commands/commands.h"
#include "server/engine/request/fields.h"
#include "core/base/names.h"

// The kinds of flags that subcommands are made of. Only main.cc includes this, since CLI11 is slow
// to compile.

namespace zooparity::cli {

// What the parsed command line asks for.
using Action = std::function<absl::StatusOr<Exit>()>;

// The flags of a subcommand that, if it is the one chosen, sets `action` to run on them.
template <typename Flags, typename Run>
Flags& FlagsFor(CLI::App& command, Action& action, Run run) {
  const auto flags = std::make_shared<Flags>();
  command.callback([&action, flags, run] { action = [flags, run] { return run(*flags); }; });
  return *flags;
}

// An unset shell variable must not quietly mean the default.
inline std::string RefuseEmpty(const std::string& value) {
  return value.empty() ? "it is empty" : "";
}

inline CLI::Option* AddText(CLI::App& command, const std::string& flag, std::string& text,
                            const std::string& type, const std::string& help) {
  return command.add_option(flag, text, help)->type_name(type)->check(RefuseEmpty);
}

using SetTexts = std::function<void(const std::vector<std::string>&)>;

// It may be repeated.
inline CLI::Option* AddTexts(CLI::App& command, const std::string& flag, const SetTexts& set,
                             const std::string& type, const std::string& help) {
  return command.add_option_function<std::vector<std::string>>(flag, set, help)
      ->type_name(type)
      ->allow_extra_args(false)
      ->check(RefuseEmpty);
}

inline void AddChoice(CLI::App& command, const std::string& flag, std::string& text,
                      const std::vector<std::string>& choices, const std::string& help) {
  command.add_option(flag, text, help)
      ->type_name("NAME")
      ->check(CLI::IsMember(choices).description(""));
}

// A whole number from 1 on, or a time from 0 on.
template <typename Number>
void AddNumber(CLI::App& command, const std::string& flag, const std::function<void(Number)>& set,
               const std::string& help) {
  constexpr bool kIsWhole = std::is_integral_v<Number>;
  const auto convert = [flag, set](const std::string& text) {
    constexpr Number kLeast = kIsWhole ? 1 : 0, kMost = kIsWhole ? 1'000'000'000 : 31'536'000;
    const absl::StatusOr<Number> number = ParseNumber<Number>(text);
    if (!number.ok() || !(*number >= kLeast && *number <= kMost))
      throw CLI::ValidationError(flag, absl::StrFormat("'%s' is not a number from %.0f to %.0f",
                                                       text, 1.0 * kLeast, 1.0 * kMost));
    set(*number);
  };
  command.add_option_function<std::string>(flag, convert, help)
      ->type_name(kIsWhole ? "N" : "SECONDS");
}

// `help` replaces that of `compare`.
inline void AddComparisonFlag(CLI::App& command, const std::string& name, v1::Comparison& request,
                              std::string help = "") {
  const ComparisonFlag& flag = *FindComparisonFlag(name);
  const SetTexts set = [&flag, &request](const std::vector<std::string>& values) {
    const absl::Status status = flag.Apply(values, request);
    if (!status.ok()) throw CLI::ValidationError("--" + flag.name, std::string(status.message()));
  };
  if (help.empty()) help = flag.help;
  if (flag.type.empty()) {
    command.add_flag_callback(
        "--" + name, [set] { set({"true"}); }, help);
  } else if (flag.is_list) {
    // The numbers of a colour may also follow each other with spaces.
    AddTexts(command, "--" + name, set, flag.type, help)->allow_extra_args(flag.type == "R,G,B");
  } else {
    command
        .add_option_function<std::string>(
            "--" + name, [set](const std::string& value) { set({value}); }, help)
        ->type_name(flag.type);
  }
}

inline void AddLabels(CLI::App& command, LabelFlags& labels, const std::string& help) {
  const SetTexts set = [&labels](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const size_t equals = text.find('=');
      if (equals == 0 || equals == std::string::npos)
        throw CLI::ValidationError("--label", "'" + text + "' is not NAME=VALUE");
      labels[Printable(text.substr(0, equals))] = Printable(text.substr(equals + 1));
    }
  };
  AddTexts(command, "--label", set, "NAME=VALUE", help);
}

inline void AddServer(CLI::App& command, Endpoint& server) {
  command.option_defaults()->group("Server");
  AddText(command, "--server", server.address, "HOST:PORT",
          "A running service [" +
              (server.address.empty() ? "one in this process" : server.address) + "]");
  AddText(command, "--token-file", server.token_file, "FILE",
          "Holds a bearer token [the token in $ZOOPARITY_TOKEN]");
  command.add_flag("--tls", server.tls, "Speak TLS, and trust the system's authorities");
  AddText(command, "--tls-ca", server.tls_ca, "FILE",
          "Speak TLS, and trust this authority [$ZOOPARITY_TLS_CA]");
  AddText(command, "--tls-cert", server.tls_cert, "FILE", "For mutual TLS [$ZOOPARITY_TLS_CERT]");
  AddText(command, "--tls-key", server.tls_key, "FILE", "Its key [$ZOOPARITY_TLS_KEY]");
  AddNumber<double>(
      command, "--wait", [&server](double seconds) { server.wait = seconds; },
      "How long to wait for a server that is away [300, once it has answered]");
}

// It may be repeated.
inline void AddFolders(CLI::App& command, const std::string& flag,
                       std::vector<std::filesystem::path>& folders, const std::string& help) {
  AddTexts(
      command, flag, [&folders](const auto& given) { folders.assign(given.begin(), given.end()); },
      "DIR", help)
      ->check(CLI::Validator(CLI::ExistingDirectory).description(""));
}

inline CLI::Option* AddQueue(CLI::App& command, fleet::Nats::Options& queue,
                             const std::string& help) {
  command.option_defaults()->group("Fleet");
  CLI::Option* const url = AddText(command, "--queue", queue.url, "nats://HOST:PORT", help);
  AddText(command, "--queue-credentials", queue.credentials, "FILE",
          "Holds USER:PASSWORD or a token, or is NATS's .creds file")
      ->needs(url);
  AddText(command, "--queue-tls-ca", queue.tls_ca, "FILE",
          "Speak TLS to NATS, and trust this authority")
      ->needs(url);
  AddText(command, "--queue-tls-cert", queue.tls_cert, "FILE", "For mutual TLS")->needs(url);
  AddText(command, "--queue-tls-key", queue.tls_key, "FILE", "Its key")->needs(url);
  // For `serve`, one flag lifts this guard and that of its own ports.
  CLI::Option* insecure = command.get_option_no_throw("--insecure");
  if (insecure == nullptr)
    insecure = command.add_flag("--insecure")->description("Join a NATS that anyone can use");
  insecure->each([&queue](const std::string& value) {
    queue.insecure = CLI::detail::to_flag_value(value) > 0;
  });
  return url;
}

inline void AddOutputs(CLI::App& command, Outputs& outputs, bool is_one_run = true) {
  command.option_defaults()->group("Reports");
  AddText(command, "--json", outputs.json, "FILE",
          "Write the whole report there; - is standard output");
  if (is_one_run) {
    AddText(command, "--protobuf", outputs.protobuf, "FILE",
            "Write it as the API's binary message");
    AddText(command, "--html", outputs.html, "FILE", "Write it as one page with charts");
  }
  AddText(command, "--junit", outputs.junit, "FILE", "Write JUnit XML");
  AddText(command, "--markdown", outputs.markdown, "FILE", "Write a summary in Markdown");
  AddText(command, "--reproducers", outputs.reproducers, "DIR",
          "Save each failing operation there" +
              (outputs.reproducers.empty() ? "" : " [" + outputs.reproducers + "]"));
}

inline void AddGate(CLI::App& command, GateFlags& flags, bool is_one_run) {
  AddOutputs(command, flags.outputs, is_one_run);
  command
      .add_flag_callback(
          "--no-reproducers", [&flags] { flags.outputs.reproducers.clear(); }, "Save none")
      ->excludes("--reproducers");
  AddText(command, "--pushgateway", flags.outputs.pushgateway, "URL", "Push the gauges there");

  command.option_defaults()->group("CI");
  AddText(command, "--baseline", flags.baseline, "FILE",
          "An earlier --json: sort findings into new, existing and fixed");
  AddChoice(command, "--fail-on", flags.fail_on, {"any", "new"},
            "any finding, or only one that is new [any]");
  AddLabels(command, flags.labels,
            "May be repeated [commit, branch and pull_request, from the CI job]");
  AddText(command, "--request-id", flags.request_id, "ID",
          "The same id again returns the server's earlier run");

  AddServer(command, flags.server);
  command
      .add_flag("--no-upload", flags.no_upload,
                "The paths are the server's, even where they exist here too")
      ->needs("--server");
}

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_FLAGS_COMMAND_H_
