// The scripts hold no names. At each Tab they hand the line to `zooparity completion --line`, which
// prints a word, a tab and its help for each candidate, and ":files" if a path may stand there too.

#include <algorithm>
#include <iostream>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "clients/cli/commands/commands.h"
#include "core/base/refusal.h"
#include "models/zoo/zoo.h"
#include "server/engine/workers/catalog.h"

namespace zooparity::cli {
namespace {

// Bash replaces only what follows the last of its word breaks, among which are "=" and ":".
constexpr const char* kBash = R"sh(_zooparity() {
  local line=${COMP_LINE:0:COMP_POINT} word kept
  kept=${line##*[[:space:]]}
  kept=${kept%"$2"}
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    if [[ $word == :files ]]; then
      compopt -o filenames
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
    else
      [[ $word != *= ]] || compopt -o nospace
      COMPREPLY+=("${word#"$kept"}")
    fi
  done < <("$1" completion --line "$line" 2>/dev/null)
}
complete -F _zooparity zooparity
)sh";

constexpr const char* kZsh = R"sh(#compdef zooparity
_zooparity() {
  local entry files
  local -a whole unfinished
  for entry in ${(f)"$($words[1] completion --line "$words[1,CURRENT-1] $PREFIX" 2>/dev/null)"}; do
    case $entry in
      (:files) files=1 ;;
      (*=$'\t'*) unfinished+=("${${entry//:/\\:}/$'\t'/:}") ;;
      (*) whole+=("${${${entry//:/\\:}/$'\t'/:}%:}") ;;
    esac
  done
  _describe zooparity whole -- unfinished -S ''
  if [[ -n $files ]]; then
    compset -P '--[^=]#='
    compset -P 'trace:'
    _files
  fi
  (( compstate[nmatches] ))
}
if [[ $funcstack[1] == _zooparity ]]; then _zooparity; else compdef _zooparity zooparity; fi
)sh";

constexpr const char* kFish = R"sh(function __zooparity_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    for entry in ($words[1] completion --line (string join ' ' -- (string escape -- $words) "$word") 2>/dev/null)
        if test "$entry" = :files
            set -l kept (string match -r -- '^(?:--[^=]*=)?(?:trace:)?' "$word")
            set -l path (string replace -- "$kept" '' "$word" | string unescape)
            for file in (__fish_complete_path "$path")
                printf '%s%s\n' "$kept" $file
            end
        else
            printf '%s\n' $entry
        end
    end
end
complete -c zooparity -f -a '(__zooparity_complete)'
)sh";

struct CompletionFlags {
  std::string shell;
  std::string line;
};

struct Candidates {
  // With the help of each.
  std::map<std::string, std::string> words;
  bool files = false;
};

// Without their quotes. The last is the one that is being typed, and may be empty.
std::vector<std::string> WordsOf(const std::string& line) {
  std::vector<std::string> words = {""};
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\\' && quote != '\'' && i + 1 < line.size()) {
      words.back() += line[++i];
    } else if (quote == 0 ? line[i] == '"' || line[i] == '\'' : line[i] == quote) {
      quote = quote == 0 ? line[i] : '\0';
    } else if (quote != 0 || !absl::ascii_isspace(line[i])) {
      words.back() += line[i];
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

// A backend's name, then its keys, then a key's choices.
Candidates SidesLike(const std::string& typed) {
  Catalog catalog(Catalog::DefaultFolder());
  Candidates candidates = {.files = typed.starts_with("trace:")};
  for (const std::string& name : catalog.Backends()) {
    candidates.words[name];
    if (!typed.starts_with(name + ":")) continue;
    const std::string settled = typed.substr(0, typed.find_last_of(":,") + 1);
    const wire::Description description = catalog.Describe(name).value_or(wire::Description());
    for (const v1::BackendOption& option : description.options()) {
      const std::string key = absl::StrCat(settled, option.key(), "=");
      if (!typed.starts_with(key)) {
        candidates.words[key] = option.help();
        continue;
      }
      for (const std::string& choice : option.choices()) candidates.words[key + choice];
    }
  }
  return candidates;
}

Candidates ValuesOf(const Usage::Argument& argument, const std::string& typed) {
  if (argument.type == "SIDE") return SidesLike(typed);
  Candidates candidates = {.files = absl::StrContains(argument.type, "FILE") ||
                                    absl::StrContains(argument.type, "DIR")};
  for (const std::string& choice : argument.choices) candidates.words[choice];
  if (argument.name == "--model") {
    for (const ZooModel& model : Zoo()) candidates.words[model.name];
  }
  return candidates;
}

// Where a line has got to, after its finished words.
class Position {
 public:
  explicit Position(const Usage& program) : command_(&program) {}

  void Pass(const std::string& word) {
    if (std::exchange(awaiting_, nullptr) != nullptr) return;
    const auto subcommand = std::ranges::find(command_->subcommands, word, &Usage::name);
    if (subcommand != command_->subcommands.end()) {
      command_ = &*subcommand;
    } else if (!word.starts_with('-')) {
      ++positionals_;
    } else if (const Usage::Argument* flag = Find(word); flag != nullptr && !flag->type.empty()) {
      awaiting_ = flag;
    }
  }

  // If `typed` is --flag=value, it moves the flag and the sign to `prefix`.
  Candidates Offer(std::string& typed, std::string& prefix) const {
    if (awaiting_ != nullptr) return ValuesOf(*awaiting_, typed);
    if (const size_t equals = typed.find('=');
        typed.starts_with("--") && equals != std::string::npos) {
      const Usage::Argument* const flag = Find(typed.substr(0, equals));
      prefix = typed.substr(0, equals + 1);
      typed.erase(0, equals + 1);
      return flag == nullptr ? Candidates() : ValuesOf(*flag, typed);
    }
    Candidates candidates;
    for (const Usage& subcommand : command_->subcommands)
      candidates.words[subcommand.name] = subcommand.help;
    int place = 0;
    for (const Usage::Argument& argument : command_->arguments) {
      if (argument.name.starts_with('-')) {
        if (typed.starts_with('-') || command_->subcommands.empty())
          candidates.words[argument.name] = argument.help;
      } else if (place++ == positionals_ && !typed.starts_with('-')) {
        return ValuesOf(argument, typed);
      }
    }
    return candidates;
  }

 private:
  const Usage::Argument* Find(const std::string& name) const {
    const auto found = std::ranges::find(command_->arguments, name, &Usage::Argument::name);
    return found == command_->arguments.end() ? nullptr : &*found;
  }

  const Usage* command_;
  // The flag whose value comes next.
  const Usage::Argument* awaiting_ = nullptr;
  int positionals_ = 0;
};

void PrintCandidates(const Usage& program, const std::string& line) {
  std::vector<std::string> words = WordsOf(line);
  Position position(program);
  for (size_t i = 1; i + 1 < words.size(); ++i) position.Pass(words[i]);
  std::string prefix;
  const Candidates candidates = position.Offer(words.back(), prefix);
  for (const auto& [word, help] : candidates.words) {
    if (word.starts_with(words.back())) std::cout << prefix << word << "\t" << help << "\n";
  }
  if (candidates.files) std::cout << ":files\n";
}

}  // namespace

void AddCompletion(Command program) {
  const Command command =
      program.Add("completion", "Print the script that lets a shell complete commands and flags",
                  "Put one of these into the shell's start-up file:\n"
                  "  eval \"$(zooparity completion bash)\"\n"
                  "  eval \"$(zooparity completion zsh)\"    # after compinit\n"
                  "  zooparity completion fish | source");
  auto& flags = command.Runs<CompletionFlags>(
      [program](const CompletionFlags& given) -> absl::StatusOr<Exit> {
        if (!given.line.empty()) {
          PrintCandidates(program.Describe(), given.line);
        } else if (given.shell.empty()) {
          return Refusal("name the shell: bash, zsh or fish");
        } else {
          std::cout << (given.shell == "bash" ? kBash : given.shell == "zsh" ? kZsh : kFish);
        }
        return Exit::kPass;
      });
  command.Choice("shell", flags.shell, {"bash", "zsh", "fish"}, "bash, zsh or fish");
  command.Text("--line", flags.line, "TEXT", "For the scripts: list what may continue this line");
}

}  // namespace zooparity::cli
