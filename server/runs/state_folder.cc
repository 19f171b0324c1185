#include "server/runs/state_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <system_error>
#include <tuple>

#include "absl/strings/str_cat.h"

namespace zooparity {

absl::StatusOr<StateFolder> StateFolder::Claim(const std::filesystem::path& path) {
  const auto refuse = [&](const std::string& problem) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot use the state folder ", path.string(), ": ", problem));
  };
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return refuse(error.message());
  Descriptor lock(open((path / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  if (!lock.valid()) return refuse(std::generic_category().message(errno));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return refuse("another server is using it");
  return StateFolder(path, std::move(lock));
}

int64_t StateFolder::FreeBytes() const {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(path_, error);
  return error ? 0 : static_cast<int64_t>(space.available);
}

absl::Status StateFolder::FillReserve() const {
  constexpr off_t kReserveBytes = 4 << 20;
  if (lseek(lock_.get(), 0, SEEK_END) == kReserveBytes) return absl::OkStatus();
  const int error = posix_fallocate(lock_.get(), 0, kReserveBytes);
  // A file system that cannot reserve space goes without.
  if (error != ENOSPC && error != EDQUOT) return absl::OkStatus();
  SpendReserve();
  return absl::ResourceExhaustedError("the server's disk is full, so it cannot store more runs");
}

void StateFolder::SpendReserve() const { std::ignore = ftruncate(lock_.get(), 0); }

}  // namespace zooparity
