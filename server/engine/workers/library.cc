#include "server/engine/workers/library.h"

#include <openssl/evp.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/file.h"
#include "core/base/files.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

using Path = std::filesystem::path;

absl::StatusOr<Path> ResolveUnder(const std::vector<Path>& roots, const Path& path) {
  const Files disk;
  Path real = disk.Resolve(path);
  if (std::ranges::any_of(roots,
                          [&](const Path& root) { return LiesUnder(real, disk.Resolve(root)); }))
    return real;
  return absl::PermissionDeniedError(
      absl::StrCat(path.native(), " is under none of the server's --library-root folders"));
}

// The shortest name is the link to the build that the folder stands for.
std::optional<Path> FindIn(const Path& folder, const std::string& stem) {
  for (const char* below : {"", "lib", "lib64", "src", "nvidia/cudnn/lib"}) {
    std::vector<Path> files;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder / below, ignored)) {
      if (entry.path().filename().native().starts_with(stem)) files.push_back(entry.path());
    }
    if (!files.empty()) return std::ranges::min(files);
  }
  return std::nullopt;
}

absl::StatusOr<std::string> Sha256Of(const Path& path) {
  constexpr int64_t kPieceBytes = 1 << 20;
  ASSIGN_OR_RETURN(const File file, File::Open(path));
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
  EVP_DigestInit(state.get(), EVP_sha256());
  for (int64_t offset = 0; offset < file.size(); offset += kPieceBytes) {
    ASSIGN_OR_RETURN(const std::string piece,
                     file.Read(offset, std::min(kPieceBytes, file.size() - offset)));
    EVP_DigestUpdate(state.get(), piece.data(), piece.size());
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned int length = 0;
  EVP_DigestFinal(state.get(), digest.data(), &length);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), length});
}

}  // namespace

absl::StatusOr<Library> Library::Find(const Path& path, const std::string& soname,
                                      const std::vector<Path>& roots) {
  // First, so that a client learns nothing of what lies elsewhere.
  ASSIGN_OR_RETURN(Path file, ResolveUnder(roots, path));
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) {
    const std::string stem = soname.substr(0, soname.rfind('.'));
    const std::optional<Path> found = FindIn(file, stem);
    if (!found) return Refusal("there is no ", stem, " in ", path.native());
    ASSIGN_OR_RETURN(file, ResolveUnder(roots, *found));
  }
  if (!std::filesystem::is_regular_file(file, ignored))
    return Refusal("there is no library at ", path.native());
  if (file.native().find_first_of(":;$") != std::string::npos ||
      file.filename().native().find(' ') != std::string::npos) {
    return Refusal("the loader cannot take ", file.native(),
                   ": a path has no :, ; or $, and the file's own name no space");
  }
  return Library{file};
}

std::string Library::Soname() const {
  const std::string name = file.filename();
  const size_t suffix = name.find(".so.");
  return suffix == std::string::npos ? name : name.substr(0, name.find('.', suffix + 4));
}

std::string Library::Identity() const {
  struct stat status {};
  stat(file.c_str(), &status);
  return absl::StrCat(file.native(), " ", status.st_ino, " ", status.st_size, " ",
                      status.st_ctim.tv_sec, ".", status.st_ctim.tv_nsec);
}

// With every symbol bound at the start, a function that is missing makes the side unavailable, and
// is not taken for a crash of some layer.
std::vector<std::string> Library::LoaderVariables() const {
  const auto before = [](const std::string& name, const std::string& value) {
    const char* const old = std::getenv(name.c_str());
    return absl::StrCat(name, "=", value,
                        old == nullptr || *old == '\0' ? "" : absl::StrCat(":", old));
  };
  return {before("LD_PRELOAD", file.filename()), before("LD_LIBRARY_PATH", file.parent_path()),
          "LD_BIND_NOW=1"};
}

absl::Status IdentifyLibrary(const std::optional<Library>& wanted, wire::Environment& environment) {
  std::vector<std::string> files, digests;
  for (const std::string& name : environment.library_files()) {
    const Path file = Files().Resolve(name);
    const bool is_wanted =
        !wanted ||
        (files.empty() ? file == wanted->file : file.parent_path() == wanted->file.parent_path());
    if (!is_wanted) {
      return absl::UnavailableError(
          absl::StrCat(wanted->file.native(),
                       " is not a whole build of its library: the worker loaded ", file.native()));
    }
    files.push_back(Printable(file.native()));
    ASSIGN_OR_RETURN(digests.emplace_back(), Sha256Of(file));
  }
  if (files.empty()) return absl::OkStatus();
  (*environment.mutable_facts())["library_file"] = absl::StrJoin(files, ", ");
  (*environment.mutable_facts())["library_sha256"] = absl::StrJoin(digests, ", ");
  return absl::OkStatus();
}

}  // namespace zooparity
