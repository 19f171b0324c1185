#ifndef ZOOPARITY_SERVER_RPC_ACCESS_H_
#define ZOOPARITY_SERVER_RPC_ACCESS_H_

#include <openssl/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

// One for each line, but for comments and blank lines. There is at least one.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path);

// InvalidArgument unless it could be sent in a header. The message does not show it.
absl::Status CheckToken(absl::string_view token);

// The contents of PEM files. Each is empty if its path is.
struct Pems {
  static absl::StatusOr<Pems> Read(const std::string& certificate, const std::string& key,
                                   const std::string& authority);

  // Gives `context` the certificate with its key, and lets it trust the authority.
  absl::Status Configure(SSL_CTX& context) const;

  std::string certificate;
  std::string key;
  std::string authority;
};

// Who may use the server. The same rules hold on both of its ports.
class Access {
 public:
  // Paths. Each is empty if it is not used.
  struct Files {
    std::string certificate;
    std::string key;
    std::string client_authority;
    std::string tokens;
  };

  // Lets everybody in.
  Access() = default;
  static absl::StatusOr<Access> Load(const Files& files);

  bool uses_tls() const { return !pems_.certificate.empty(); }
  bool wants_certificate() const { return !pems_.authority.empty(); }
  bool wants_token() const { return !token_digests_.empty(); }
  const Pems& pems() const { return pems_; }

  // `authorization` is that header: a bearer token, or from a browser the token as a Basic
  // password. `certified` is whether the client showed a certificate that the authority has signed.
  absl::Status Admit(absl::string_view authorization, bool certified) const;

 private:
  Pems pems_;
  // So that the time a comparison takes tells nothing of a token.
  std::vector<std::string> token_digests_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_ACCESS_H_
