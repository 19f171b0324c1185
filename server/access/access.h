#ifndef ZOOPARITY_SERVER_ACCESS_ACCESS_H_
#define ZOOPARITY_SERVER_ACCESS_ACCESS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

// One for each line, but for comments and blank lines. There is at least one.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path);

// InvalidArgument unless it could be sent in a header. The message does not show it.
absl::Status CheckToken(absl::string_view token);

// 256 random bits, in hex.
absl::StatusOr<std::string> DrawSecret();

// The contents of PEM files. Each is empty if its path is.
struct Pems {
  static absl::StatusOr<Pems> Read(const std::string& certificate, const std::string& key,
                                   const std::string& authority);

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

  // Adds a random token, which ends with this process.
  absl::Status DrawToken();
  // Empty if none was drawn.
  const std::string& drawn_token() const { return drawn_token_; }

  // What a browser keeps in place of a token. The cookie opens the pages, and not the API. A
  // browser sends it to every port of the host, so submitting or cancelling takes the key as well,
  // which a browser keeps for one port alone.
  static std::string CookieFor(absl::string_view token);
  static std::string KeyFor(absl::string_view token);
  bool IsKey(absl::string_view key) const;

  bool uses_tls() const { return !pems_.certificate.empty(); }
  bool wants_certificate() const { return !pems_.authority.empty(); }
  bool wants_token() const { return !token_digests_.empty(); }
  const Pems& pems() const { return pems_; }

  // `authorization` is that header: a bearer token, or from a browser the token as a Basic
  // password. `certified` is whether the client showed a certificate that the authority has signed.
  absl::Status Admit(absl::string_view authorization, bool certified,
                     absl::string_view cookie = "") const;

 private:
  void Accept(absl::string_view token);

  Pems pems_;
  std::string drawn_token_;
  // So that the time a comparison takes tells nothing of a token.
  std::vector<std::string> token_digests_;
  std::vector<std::string> cookie_digests_;
  std::vector<std::string> key_digests_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ACCESS_ACCESS_H_
