#include "server/engine/explainer.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity {

Explainer::Explainer(const Job& job, WorkerPool& pool, const std::stop_token& stop,
                     const Announce& announce, v1::Report& report)
    : job_(job), announce_(announce), report_(report) {
  for (int side = 0; side < std::ssize(job.sides); ++side) recordings_[side] = side;
  for (size_t i = 0; i < job.witnesses.size(); ++i) {
    const int index = static_cast<int>(job.sides.size() + i);
    witnesses_.push_back({index, WorkerSide(job, index, pool, stop)});
  }
}

void Explainer::Prepare(const Inputs& inputs, std::vector<const RunningSide*>& recordings) {
  witnesses_.remove_if([&](Witness& witness) {
    announce_("preparing " + job_.SideOrWitness(witness.index).spec.text, 0, 0);
    return !Survives(witness, witness.side.Start()) ||
           !Survives(witness, witness.side.Prepare(inputs));
  });
  for (const Witness& witness : witnesses_) {
    recordings_[witness.index] = static_cast<int>(recordings.size());
    recordings.push_back(&witness.side);
  }
}

absl::Status Explainer::ExplainStep(int step, RunningJudge& judge) {
  if (recordings_.empty()) return absl::OkStatus();
  witnesses_.remove_if([&](Witness& witness) {
    const std::string activity =
        absl::StrCat("step ", step, ": running ", job_.SideOrWitness(witness.index).spec.text);
    return !Survives(witness, witness.side.RunWindow(step, std::bind_front(announce_, activity))) ||
           !Survives(witness, witness.side.Deliver());
  });
  for (const Job::Contrast& pair : job_.contrasts) {
    if (!recordings_.contains(pair.side) || !recordings_.contains(pair.against)) continue;
    wire::JudgeRequest request;
    request.mutable_contrast()->set_recording(recordings_[pair.side]);
    request.mutable_contrast()->set_against(recordings_[pair.against]);
    request.mutable_contrast()->set_list_flips(pair.kind == v1::CONTRAST_KIND_SIDES);
    ASSIGN_OR_RETURN(const wire::Reply reply,
                     judge.Call(request, absl::StrCat("step ", step, ": explaining")));
    if (!std::isfinite(reply.contrast().logits_relative_l2() +
                       reply.contrast().gradients_relative_l2())) {
      report_.mutable_explanation()->add_gaps(absl::StrCat(
          "step ", step, " and those after it, which hold values that are not finite"));
      recordings_.clear();
      break;
    }
    v1::Contrast& contrast = *report_.mutable_explanation()->add_contrasts() = reply.contrast();
    contrast.set_kind(pair.kind);
    contrast.set_step(step);
    contrast.set_backend(job_.SideOrWitness(pair.side).spec.text);
    contrast.set_against(job_.SideOrWitness(pair.against).spec.text);
  }
  return absl::OkStatus();
}

void Explainer::Finish() {
  for (Witness& witness : witnesses_) witness.side.Finish();
  witnesses_.clear();
}

bool Explainer::Survives(const Witness& witness, const absl::Status& status) {
  if (status.ok()) return true;
  report_.mutable_explanation()->add_gaps(Printable(status.message()));
  recordings_.erase(witness.index);
  return false;
}

}  // namespace zooparity
