#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <thread>

#include "absl/strings/str_replace.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/commands/serve.h"
#include "clients/cli/terminal/standard_output.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/access/token_socket.h"

namespace zooparity::cli {
namespace {

struct UpFlags {
  ServeFlags serve;
  bool no_browser = false;
};

// As the XDG Base Directory Specification has it.
absl::StatusOr<std::filesystem::path> UsualStateFolder() {
  const std::filesystem::path state = Environment("XDG_STATE_HOME"), home = Environment("HOME");
  if (state.is_absolute()) return state / "zooparity";
  if (home.is_absolute()) return home / ".local/state/zooparity";
  return Refusal("$HOME is not set, so give the folder for the runs as --state");
}

// Empty if there is no screen. Without one, xdg-open would start a text browser in this terminal.
std::string BrowserProgram() {
  if (std::string chosen = Environment("BROWSER"); !chosen.empty()) return chosen;
  return Environment("DISPLAY").empty() && Environment("WAYLAND_DISPLAY").empty() ? "" : "xdg-open";
}

// The browser gets its own session and none of the server's files, so that it outlives the server
// and keeps no port or lock of it.
bool StartBrowser(std::string program, std::string url) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const std::array<char*, 3> arguments = {program.data(), url.data(), nullptr};
  pid_t browser = 0;
  const int error =
      posix_spawnp(&browser, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) std::thread([browser] { waitpid(browser, nullptr, 0); }).detach();
  return error == 0;
}

// `link` leads to the front page. Gives the line that leads to the form.
std::string Invitation(const std::string& link, const std::string& address) {
  if (link.find("?token=") != std::string::npos && OthersMayReadStandardOutput())
    return absl::StrCat(
        "A first comparison is ready at /new, once you have followed the link from `zooparity "
        "token --link --server ",
        address, "`.\n");
  return absl::StrCat(
      "A first comparison is ready at ",
      Printable(link.ends_with("/") ? link + "new" : absl::StrReplaceAll(link, {{"/?", "/new?"}})),
      "\n");
}

void Welcome(const UpFlags& flags, const Service& service) {
  const std::string browser = flags.no_browser ? "" : BrowserProgram();
  const bool has_opened = !browser.empty() && StartBrowser(browser, service.TicketLink("/new"));
  const std::string link =
      service.token_link().empty() ? service.public_url() + "/" : service.token_link();
  std::cout << "Runs are kept in " << Printable(flags.serve.service.state->native())
            << ". Ctrl-C stops the server.\n"
            << Invitation(link, service.api_address().ToString())
            << (has_opened ? "It is being opened in your browser.\n"
                : browser.empty()
                    ? ""
                    : Printable(browser) + " could not be started, so open it yourself.\n")
            << std::flush;
}

absl::StatusOr<Exit> Up(UpFlags flags) {
  ASSIGN_OR_RETURN(const Address address, Address::Parse("--listen", flags.serve.listen));
  if (const std::optional<LocalToken> running = TokenFinder(address).Find()) {
    std::cout << "zooparity is already listening on " << running->address << "\n"
              << Invitation(running->link, running->address);
    return Exit::kPass;
  }
  Service::Options& service = flags.serve.service;
  if (!service.state) {
    ASSIGN_OR_RETURN(service.state, UsualStateFolder());
  }
  service.draws_ticket = !flags.no_browser;
  return Serve(flags.serve, [&](const Service& started) { Welcome(flags, started); });
}

}  // namespace

void AddUp(Command program) {
  const Command command =
      program.Add("up", "Start the service on this machine, and open its form in a browser");
  auto& flags = command.Runs<UpFlags>(Up);
  command.Switch("--no-browser", flags.no_browser, "Only print the link");
  AddServeFlags(command, flags.serve, "~/.local/state/zooparity");
}

}  // namespace zooparity::cli
