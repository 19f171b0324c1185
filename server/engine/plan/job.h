#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_JOB_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_JOB_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/recording/reproducer.h"
#include "core/recording/trace_file.h"
#include "models/graph/graph.h"
#include "server/engine/request/data.h"
#include "server/engine/workers/catalog.h"

namespace zooparity {

// A request that has been checked, with all that its run needs.
struct Job {
  struct Side {
    SideSpec spec;
    Program program;
    std::vector<wire::Fault> faults;
    // For the tensors that it is given, where they are not row-major.
    std::map<TensorId, Layout> layouts;
    // It takes the backend's usual layouts in place of `layouts`.
    bool own_layouts = false;
    // Without segments, each step is one window.
    Schedule schedule;

    // The server makes its weights and batches.
    bool takes_inputs = true;
    // Its tensors stay in this machine's memory for the whole run.
    bool needs_memory = true;
    // --record writes a trace of it.
    bool is_recordable = true;

    // Only for MakeSides: the file that has its steps, if any, and the first of them.
    std::shared_ptr<const Trace> trace;
    std::shared_ptr<const Trace::Step> first_step;
  };

  // `side` and `against` are indices for SideOrWitness.
  struct Contrast {
    v1::ContrastKind kind;
    int side;
    int against;
  };
  // The witnesses count on from the sides.
  const Side& SideOrWitness(size_t index) const {
    return index < sides.size() ? sides[index] : witnesses[index - sides.size()];
  }

  // The first side that takes inputs, whose program says which to make. Null if none does.
  const Side* FirstTakingInputs() const {
    const auto first = std::ranges::find_if(sides, &Side::takes_inputs);
    return first == sides.end() ? nullptr : &*first;
  }

  // With its defaults.
  v1::Comparison request;
  std::vector<Side> sides;
  std::vector<v1::Injection> injections;

  // A model and its data, or a reproducer; neither for a request that has an operation.
  Graph graph;
  FillBatch fill_batch;
  std::vector<std::string> notes;
  std::optional<StoredRecording> recording;

  // For an explanation. A witness is a side that is run only to be contrasted with.
  std::vector<Side> witnesses;
  std::vector<Contrast> contrasts;
};

// Refuses, before any work starts, a request that is bad.
absl::StatusOr<Job> PlanJob(v1::Comparison request, Catalog& catalog, const Files& files = Files());

// The same for a graph made in code. The request has its defaults; its model, sizes and data are
// not used, and the caller sets `fill_batch`.
absl::StatusOr<Job> PlanJobForGraph(const v1::Comparison& request, Graph graph, Catalog& catalog);

// The step that a side runs. The request has its defaults.
absl::StatusOr<Program> CompileFor(const SideSpec& side, const Graph& graph,
                                   const v1::Comparison& request);

// One more side for the job's graph.
absl::StatusOr<Job::Side> PlanSide(const Job& job, const SideSpec& spec);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_JOB_H_
