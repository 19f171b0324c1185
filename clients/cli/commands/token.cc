#include <iostream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/flags/shared_flags.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/access/token_socket.h"

namespace zooparity::cli {
namespace {

struct TokenFlags {
  std::string server = kDefaultAddress;
  bool link = false;
};

absl::StatusOr<Exit> PrintToken(const TokenFlags& flags) {
  ASSIGN_OR_RETURN(const Address address, Address::Parse("--server", flags.server));
  const std::optional<LocalToken> found = TokenFinder(address).Find();
  if (!found) {
    return absl::NotFoundError(absl::StrCat(
        "no server of yours on this machine has a token for ", flags.server,
        "; a server draws one unless it is given --token-file, --tls-client-ca or --insecure"));
  }
  std::cout << Printable(flags.link ? found->link : found->token) << "\n";
  return Exit::kPass;
}

}  // namespace

void AddToken(Command program) {
  const Command command =
      program.Add("token", "Print the token that your server on this machine has drawn");
  auto& flags = command.Runs<TokenFlags>(PrintToken);
  command.Text("--server", flags.server, "HOST:PORT", "Its API [" + flags.server + "]");
  command.Switch("--link", flags.link, "Print a link that lets a browser in");
}

}  // namespace zooparity::cli
