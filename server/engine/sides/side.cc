#include "server/engine/sides/side.h"

#include "server/engine/sides/traced_side.h"
#include "server/engine/sides/worker_side.h"

namespace zooparity {

Sides MakeSides(const Job& job, WorkerPool& pool, const std::stop_token& stop) {
  Sides sides;
  for (int index = 0; index < std::ssize(job.sides); ++index) {
    if (job.sides[index].trace) {
      sides.push_back(std::make_unique<TracedSide>(job, index));
    } else {
      sides.push_back(std::make_unique<WorkerSide>(job, index, pool, stop));
    }
  }
  return sides;
}

}  // namespace zooparity
