#include "server/fleet/agent_slot.h"

#include <cstdlib>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/fleet/survey.h"

namespace zooparity::fleet {
namespace {

// `gpu` counts among those that this process may see itself.
std::vector<std::string> SeeingOnly(std::optional<int> gpu) {
  if (!gpu) return {};
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string> names =
      absl::StrSplit(visible == nullptr ? "" : visible, ',', absl::SkipEmpty());
  return {"CUDA_VISIBLE_DEVICES=" + (*gpu < std::ssize(names) ? names[*gpu] : absl::StrCat(*gpu))};
}

}  // namespace

AgentSlot::AgentSlot(const Options& options, const FileSources& files, std::optional<int> gpu)
    : inject_(options.inject),
      pool_(Catalog::DefaultFolder(), options.library_roots, SeeingOnly(gpu)),
      host_(pool_, files, options.host) {}

std::string AgentSlot::ObstacleTo(const google::protobuf::RepeatedPtrField<std::string>& sides) {
  for (const std::string& side : sides) {
    if (const absl::Status started = TryToStart(side, pool_).status(); !started.ok())
      return Printable(absl::StrCat(side, " is unavailable: ", started.message()));
  }
  return "";
}

absl::Status AgentSlot::Run(v1::Comparison request, const std::stop_token& stop, Sinks sinks,
                            Outcome& outcome) {
  if (!request.record().empty() || !request.dump().empty())
    return absl::PermissionDeniedError("an agent writes no files for a request");
  request.mutable_inject()->Add(inject_.begin(), inject_.end());
  sinks.reproducer = [&](const std::string& name, const std::string& file) {
    (*outcome.mutable_reproducers())[name] = file;
    return absl::OkStatus();
  };
  try {
    ASSIGN_OR_RETURN(const Job job, host_.Plan(request));
    ASSIGN_OR_RETURN(v1::Report report, host_.Execute(job, stop, sinks));
    *outcome.mutable_report() = std::move(report);
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::ResourceExhaustedError(absl::StrCat("the agent could not go on: ", error.what()));
  }
}

}  // namespace zooparity::fleet
