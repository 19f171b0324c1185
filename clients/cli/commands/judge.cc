#include <unistd.h>

#include <cerrno>
#include <string>

#include "absl/strings/str_cat.h"
#include "clients/cli/commands/commands.h"
#include "server/engine/workers/catalog.h"

namespace zooparity::cli {
namespace {

struct JudgeFlags {};

// The process becomes the judge, so that the recorder talks to it directly.
absl::StatusOr<Exit> RunJudge(const JudgeFlags& /*flags*/) {
  const std::string judge = Catalog(Catalog::DefaultFolder()).JudgeProgram();
  execl(judge.c_str(), judge.c_str(), "--live", nullptr);
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot start ", judge));
}

}  // namespace

void AddJudge(Command program) {
  program.AddHidden("judge", "Judges the windows of a running step, for the PyTorch recorder")
      .Runs<JudgeFlags>(RunJudge);
}

}  // namespace zooparity::cli
