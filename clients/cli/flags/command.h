#ifndef ZOOPARITY_CLIENTS_CLI_FLAGS_COMMAND_H_
#define ZOOPARITY_CLIENTS_CLI_FLAGS_COMMAND_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/terminal/exit.h"
#include "zooparity/v1/report.pb.h"

// NOLINTNEXTLINE(readability-identifier-naming): the library's own name.
namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace zooparity::cli {

// A flag that a command has been given, to say more about it.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag Required() const;
  // `other` has its dashes, and was added earlier.
  Flag Needs(const std::string& other) const;
  Flag Excludes(const std::string& other) const;
  // The heading under which --help lists it.
  Flag Group(const std::string& name) const;

 private:
  friend class Command;

  CLI::Option* option_;
};

// What a command takes.
struct Usage {
  struct Argument {
    // A flag's has its dashes.
    std::string name;
    std::string help;
    // As --help shows it. Empty for a switch.
    std::string type;
    std::vector<std::string> choices;
  };

  std::string name;
  std::string help;
  std::vector<Argument> arguments;
  std::vector<Usage> subcommands;
};

// The program or one of its subcommands. It hides CLI11, which is slow to compile. A name without
// dashes declares a positional argument, and `type` is what --help shows for a value. Whatever a
// flag sets must outlive the parsing, as the flags that `Runs` returns do.
class Command {
 public:
  using Texts = std::vector<std::string>;

  // Has `declare` add the subcommands, and runs the one that the arguments choose.
  static absl::StatusOr<Exit> RunProgram(const std::string& help,
                                         const std::function<void(Command)>& declare, int argc,
                                         char** argv);

  Command Add(const std::string& name, const std::string& help,
              const std::string& footer = "") const;
  // One for other programs, which help and completion leave out.
  Command AddHidden(const std::string& name, const std::string& help) const;
  // One that only holds further subcommands.
  Command AddFamily(const std::string& name, const std::string& help) const;

  // With all that has been added so far.
  Usage Describe() const;

  // Returns the flags on which `run` is called, if this is the command that is chosen.
  template <typename Flags, typename Run>
  Flags& Runs(Run run) const {
    const auto flags = std::make_shared<Flags>();
    SetAction([flags, run] { return run(*flags); });
    return *flags;
  }

  // For a subcommand of the program itself: called if its arguments cannot be parsed, with the
  // error and all of those arguments.
  void OnBadArguments(std::function<void(const absl::Status&, const Texts&)> handle) const;

  // The heading under which --help lists the flags that are added from now on.
  void BeginGroup(const std::string& name) const;

  Flag Switch(const std::string& name, bool& value, const std::string& help) const;
  Flag Switch(const std::string& name, const std::function<void()>& set,
              const std::string& help) const;

  // These refuse an empty value, so that an unset shell variable does not quietly mean the default.
  Flag Text(const std::string& name, std::string& value, const std::string& type,
            const std::string& help) const;
  Flag Text(const std::string& name, const std::function<void(const std::string&)>& set,
            const std::string& type, const std::string& help) const;
  Flag Choice(const std::string& name, std::string& value, const Texts& choices,
              const std::string& help) const;

  // These may be repeated.
  Flag List(const std::string& name, Texts& values, const std::string& type,
            const std::string& help) const;
  Flag Folders(const std::string& name, std::vector<std::filesystem::path>& folders,
               const std::string& help) const;
  Flag Labels(std::map<std::string, std::string>& labels, const std::string& help) const;

  // A whole number from 1 on.
  Flag Count(const std::string& name, const std::function<void(int)>& set,
             const std::string& help) const;
  Flag Seconds(const std::string& name, const std::function<void(double)>& set,
               const std::string& help) const;

  // The field of a request that has this flag, which is given without dashes. `help` replaces the
  // field's own. A flag that is not given leaves its field unset, so the default is the server's.
  Flag Field(const std::string& flag, v1::Comparison& request, const std::string& help = "") const;

 private:
  struct Handlers;

  Command(CLI::App* app, Handlers* handlers) : app_(app), handlers_(handlers) {}

  void SetAction(std::function<absl::StatusOr<Exit>()> action) const;

  CLI::App* app_;
  Handlers* handlers_;
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_FLAGS_COMMAND_H_
