#include "judge/call_history.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"

namespace zooparity {
namespace {

// The layers of the calls that both have with other signatures, or that only `a` has.
template <typename Signatures>
std::set<std::string> LayersThatDiffer(const Signatures& a, const Signatures& b,
                                       bool counts_missing) {
  std::set<std::string> layers;
  for (const auto& [call, signature] : a) {
    if (b.contains(call) ? b.at(call) != signature : counts_missing) layers.insert(call.first);
  }
  return layers;
}

}  // namespace

void CallHistory::Add(int side, const google::protobuf::RepeatedPtrField<ModuleCall>& calls) {
  for (const ModuleCall& call : calls)
    current_[side][{Printable(call.layer()), call.number()}] = call.signature();
}

void CallHistory::EndStep(int run, int step, const std::set<int>& completed,
                          wire::Judgement& judgement) {
  const std::map<int, Signatures> current = std::exchange(current_, {});
  // By side: the layers that ran other operations than at first.
  std::map<int, std::set<std::string>> changes;
  std::set<std::string> changed_anywhere;
  for (const auto& [side, now] : current) {
    if (!completed.contains(side)) continue;
    const Signatures& then = first_.try_emplace({side, step}, now).first->second;
    changes[side] = LayersThatDiffer(now, then, /*counts_missing=*/true);
    changes[side].merge(LayersThatDiffer(then, now, /*counts_missing=*/true));
    changed_anywhere.insert(changes[side].begin(), changes[side].end());
  }
  if (changed_anywhere.empty()) return;

  for (const auto& [side, layers] : changes) {
    wire::Conclusion& conclusion = *judgement.add_conclusions();
    conclusion.set_side(side);
    const auto alone = std::ranges::find_if(layers, [&](const std::string& layer) {
      return std::ranges::any_of(changes,
                                 [&](const auto& other) { return !other.second.contains(layer); });
    });
    if (alone != layers.end())
      conclusion.set_gap(
          absl::StrCat("in run ", run, ", ", *alone, " ran other operations on this side alone"));
    if (!changes.contains(0)) continue;
    for (const std::string& layer :
         LayersThatDiffer(current.at(side), current.at(0), /*counts_missing=*/false)) {
      if (!changed_anywhere.contains(layer) || !reported_.emplace(side, layer).second) continue;
      v1::Rerun& rerun = *conclusion.add_reruns();
      rerun.set_layer(layer);
      rerun.set_reason(absl::StrCat(
          "in run ", run, " it ran other operations than at first, and than on the baseline"));
    }
  }
}

}  // namespace zooparity
