#include "server/workflows/selftest/stream_check.h"

#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace zooparity {

absl::StatusOr<std::string> CheckStreams(const v1::DrawRandomStreamsResponse& response) {
  using Draw = v1::DrawRandomStreamsResponse::Draw;
  std::map<std::pair<std::string, uint64_t>, const Draw*> by_seed, by_stream;
  std::set<std::string> generators;
  std::set<int> devices;
  for (const Draw& draw : response.draws()) {
    const Draw& same_seed =
        *by_seed.emplace(std::pair(draw.generator(), draw.seed()), &draw).first->second;
    if (same_seed.fingerprint() != draw.fingerprint()) {
      return absl::InternalError(absl::StrCat(draw.generator(), " gave two streams for seed ",
                                              draw.seed(), ", on GPU ", same_seed.device(),
                                              " and on GPU ", draw.device()));
    }
    const Draw& same_stream =
        *by_stream.emplace(std::pair(draw.generator(), draw.fingerprint()), &draw).first->second;
    if (same_stream.seed() != draw.seed()) {
      return absl::InternalError(absl::StrCat(draw.generator(), " gave one stream for the seeds ",
                                              same_stream.seed(), " and ", draw.seed()));
    }
    generators.insert(draw.generator());
    devices.insert(draw.device());
  }
  return absl::StrCat("one seed gave one stream in all ", response.draws_size(), " draws on ",
                      devices.size(), devices.size() == 1 ? " GPU (" : " GPUs (",
                      absl::StrJoin(generators, ", "), ")");
}

}  // namespace zooparity
