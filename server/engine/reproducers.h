#ifndef ZOOPARITY_SERVER_ENGINE_REPRODUCERS_H_
#define ZOOPARITY_SERVER_ENGINE_REPRODUCERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "core/program/excerpt.h"
#include "server/engine/sides/running_judge.h"

namespace zooparity {

// Keeps a file under a name that is unique in its comparison.
using ReproducerSink =
    std::function<absl::Status(const std::string& name, const std::string& file)>;

// Saves the operations of a comparison's first findings.
class Reproducers {
 public:
  static constexpr size_t kMostFiles = 4;

  // `job` and `sink` must outlive it. With a null sink it saves nothing.
  Reproducers(const Job& job, const ReproducerSink& sink) : job_(job), sink_(sink) {}

  // Copies the finding's operation while the recordings still hold its window. The values come from
  // the side `source`, which is by default the finding's own.
  void CutOut(RunningJudge& judge, const v1::Finding& finding, std::optional<int> source = {});
  // Saves what was cut out for it in this step. If this works, the finding gets the file's name; a
  // finding is never lost over its reproducer.
  void Save(const RunningSide& side, v1::Finding& finding);
  void EndStep() { excerpts_.clear(); }

  // For a finding that has no recording. Only a request's own operation can be saved without one.
  void SaveSeeded(const RunningSide& side, v1::Finding& finding);

 private:
  void Keep(const RunningSide& side, const Manifest& manifest, absl::string_view bytes,
            v1::Finding& finding);

  const Job& job_;
  const ReproducerSink& sink_;
  // By side and operation: one that fails in each step is saved once.
  std::map<std::pair<int, int>, std::string> names_;
  std::map<std::pair<int, int>, wire::Excerpt> excerpts_;
  int64_t bytes_left_ = kMostExcerptBytes;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_REPRODUCERS_H_
