#include "server/access/access.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_file.h"
#include "server/runs/chunk_store.h"

namespace zooparity {
namespace {

constexpr size_t kShortestToken = 16;

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

auto ReaderOf(const std::string& pem) {
  return std::unique_ptr<BIO, decltype(&BIO_free)>(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
}

// OpenSSL would otherwise ask the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; }

std::vector<Certificate> CertificatesIn(const std::string& pem) {
  const auto reader = ReaderOf(pem);
  std::vector<Certificate> certificates;
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr))
    certificates.emplace_back(certificate, X509_free);
  ERR_clear_error();
  return certificates;
}

Key KeyIn(const std::string& pem) {
  Key key(PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, NoPassphrase, nullptr),
          EVP_PKEY_free);
  ERR_clear_error();
  return key;
}

absl::StatusOr<std::string> ReadCertificates(const std::string& path) {
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(std::string pem, ReadText(path));
  if (CertificatesIn(pem).empty()) return Refusal(path, ": holds no certificate in PEM format");
  return pem;
}

std::string TokenIn(absl::string_view authorization) {
  const std::pair<absl::string_view, absl::string_view> words =
      absl::StrSplit(authorization, absl::MaxSplits(' ', 1));
  const absl::string_view value = absl::StripAsciiWhitespace(words.second);
  if (absl::EqualsIgnoreCase(words.first, "Bearer")) return std::string(value);
  std::string login;
  if (!absl::EqualsIgnoreCase(words.first, "Basic") || !absl::Base64Unescape(value, &login))
    return "";
  return login.substr(login.find(':') + 1);
}

}  // namespace

absl::Status CheckToken(absl::string_view token) {
  if (std::ranges::all_of(token, absl::ascii_isgraph)) return absl::OkStatus();
  return Refusal("a token may have only visible ASCII characters, and no spaces");
}

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  std::vector<std::string> tokens;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    RETURN_IF_ERROR(At(absl::StrCat(path, ", line ", number), CheckToken(line)));
    tokens.emplace_back(line);
  }
  if (tokens.empty()) return Refusal(path, ": holds no token");
  return tokens;
}

absl::StatusOr<std::string> DrawSecret() {
  std::string bytes(32, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size())) !=
      1)
    return absl::InternalError("OpenSSL has no random numbers for a token");
  return absl::BytesToHexString(bytes);
}

absl::StatusOr<Pems> Pems::Read(const std::string& certificate, const std::string& key,
                                const std::string& authority) {
  if (certificate.empty() != key.empty()) return Refusal("--tls-cert and --tls-key go together");
  Pems pems;
  ASSIGN_OR_RETURN(pems.authority, ReadCertificates(authority));
  ASSIGN_OR_RETURN(pems.certificate, ReadCertificates(certificate));
  if (key.empty()) return pems;
  ASSIGN_OR_RETURN(pems.key, ReadText(key));
  const Key parsed = KeyIn(pems.key);
  if (!parsed)
    return Refusal(key, ": holds no private key in PEM format, or one that has a passphrase");
  if (X509_check_private_key(CertificatesIn(pems.certificate).front().get(), parsed.get()) != 1)
    return Refusal(key, ": is not the key of ", certificate);
  return pems;
}

absl::StatusOr<Access> Access::Load(const Files& files) {
  Access access;
  ASSIGN_OR_RETURN(access.pems_, Pems::Read(files.certificate, files.key, files.client_authority));
  if (access.wants_certificate() && !access.uses_tls())
    return Refusal("--tls-client-ca needs --tls-cert and --tls-key");
  if (files.tokens.empty()) return access;
  ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(files.tokens));
  for (const std::string& token : tokens) {
    if (token.size() < kShortestToken) {
      return Refusal(files.tokens, ": a token needs at least ", kShortestToken,
                     " characters; `openssl rand -hex 32` makes one");
    }
    access.Accept(token);
  }
  return access;
}

absl::Status Access::DrawToken() {
  ASSIGN_OR_RETURN(drawn_token_, DrawSecret());
  Accept(drawn_token_);
  return absl::OkStatus();
}

std::string Access::CookieFor(absl::string_view token) {
  return absl::BytesToHexString(DigestOf(absl::StrCat("cookie ", token)));
}

std::string Access::KeyFor(absl::string_view token) {
  return absl::BytesToHexString(DigestOf(absl::StrCat("key ", token)));
}

bool Access::IsKey(absl::string_view key) const {
  return std::ranges::count(key_digests_, DigestOf(key)) > 0;
}

void Access::Accept(absl::string_view token) {
  token_digests_.push_back(DigestOf(token));
  cookie_digests_.push_back(DigestOf(CookieFor(token)));
  key_digests_.push_back(DigestOf(KeyFor(token)));
}

absl::Status Access::Admit(absl::string_view authorization, bool certified,
                           absl::string_view cookie) const {
  if (wants_certificate() && !certified)
    return absl::UnauthenticatedError(
        "the server wants a client certificate that its authority has signed");
  if (!wants_token()) return absl::OkStatus();
  if (std::ranges::count(token_digests_, DigestOf(TokenIn(authorization))) > 0 ||
      std::ranges::count(cookie_digests_, DigestOf(cookie)) > 0)
    return absl::OkStatus();
  return absl::UnauthenticatedError(absl::StrCat(
      authorization.empty() ? "the server wants a token" : "the token is not one of the server's",
      drawn_token_.empty() ? ""
                           : "; it draws one at each start, which `zooparity token` prints for "
                             "the user who runs it, and `zooparity token --link` as a link"));
}

}  // namespace zooparity
