#include "server/runs/state_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <system_error>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"

namespace zooparity {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = "lock";
// A server makes each of these after its runs.sqlite.
constexpr std::array kLaterFiles = {"runs.sqlite-journal", kUploadsFile, "uploads1.sqlite-journal",
                                    "hosts.json"};

constexpr fs::perms kNotTheOwners = fs::perms::group_all | fs::perms::others_all;

// It may fail, since some volumes have no modes. The files are private by themselves.
void MakeFolderPrivate(const fs::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & S_ISVTX) != 0)
    return;
  std::error_code ignored;
  fs::permissions(path, kNotTheOwners, fs::perm_options::remove, ignored);
}

void MakeFilePrivate(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return;
  fs::permissions(path, kNotTheOwners, fs::perm_options::remove, error);
  const auto others_may = [&](const fs::path& file, fs::perms what) {
    return (fs::status(file, error).permissions() & what) != fs::perms::none;
  };
  if (others_may(path, fs::perms::others_read) &&
      others_may(path.parent_path(), fs::perms::others_exec)) {
    std::cerr << "zooparity: other users can read " << Printable(path.native())
              << ", and the server may not change its mode\n";
  }
}

}  // namespace

absl::StatusOr<StateFolder> StateFolder::Claim(const fs::path& path) {
  const auto refuse = [&](const std::string& problem) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use the state folder ", path.string(), ": ", problem));
  };
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return refuse(error.message());
  umask(S_IRWXG | S_IRWXO);
  Descriptor lock(open((path / kLockFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock.valid()) return refuse(std::generic_category().message(errno));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return refuse("another server is using it");

  MakeFolderPrivate(path);
  for (const char* name : {kLockFile, kRunsFile}) MakeFilePrivate(path / name);
  for (const char* name : kLaterFiles) MakeFilePrivate(path / name);
  return StateFolder(path, std::move(lock));
}

bool StateFolder::HadHistory() const {
  return ReservedBytes() > 0 || std::ranges::any_of(kLaterFiles, [&](const char* name) {
           std::error_code ignored;
           return fs::exists(path_ / name, ignored);
         });
}

std::optional<StateFolder::Space> StateFolder::space() const {
  std::error_code error;
  const fs::space_info info = fs::space(path_, error);
  const Space space{static_cast<int64_t>(info.capacity), static_cast<int64_t>(info.available)};
  return !error && space.size > 0 && space.free >= 0 ? std::optional(space) : std::nullopt;
}

int64_t StateFolder::ReservedBytes() const { return lseek(lock_.get(), 0, SEEK_END); }

bool StateFolder::Reserve(int64_t bytes) const {
  const int64_t before = ReservedBytes();
  if (before >= bytes) return true;
  const int error = posix_fallocate(lock_.get(), before, bytes - before);
  // A file system that cannot reserve space goes without.
  if (error != ENOSPC && error != EDQUOT) return true;
  std::ignore = ftruncate(lock_.get(), before);
  return false;
}

void StateFolder::SpendReserve(int64_t bytes) const {
  std::ignore = ftruncate(lock_.get(), std::max<int64_t>(ReservedBytes() - bytes, 0));
}

}  // namespace zooparity
