#ifndef ZOOPARITY_SERVER_METRICS_SIDE_GAUGES_H_
#define ZOOPARITY_SERVER_METRICS_SIDE_GAUGES_H_

#include <string>
#include <vector>

#include "server/metrics/exposition.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// How a side stands, as the dashboards' status and the page of the zoo show it.
struct Standing {
  // From best to worst. A side differs if nothing shows whether it or another is at fault.
  enum class Status { kPass, kTolerated, kNoVerdict, kOverBudget, kDiffers, kFlaky, kFault };

  Status status = Status::kNoVerdict;
  // The request let some of the side's operators pass unchecked.
  bool has_unchecked = false;
  // The run that showed it.
  std::string run_id;
  google::protobuf::Timestamp ended;
  // The first two are empty for an ad-hoc run.
  std::string suite, case_name, model, side;
};

// What one run says of one of its sides.
struct SideGauges {
  const std::string& suite() const { return labels.front().second; }

  // Those that every series has. A later run with the same ones takes this one's place.
  Labels labels;
  // Whether it passed, and when. These are always the latest run's.
  Exposition status;
  // What the run found and measured. One that is not `conclusive` leaves those of an earlier run
  // that is `at_fault` in place, since only a run that checked the side can clear it.
  Exposition summary;
  Exposition layers;
  // It has a finding that is not accepted.
  bool at_fault = false;
  // It is at fault, or all of it was checked.
  bool conclusive = false;
  // The request was refused, so its model or side may be a mistyped one.
  bool refused = false;
  // It goes with `summary`.
  Standing standing;
};

// For each side of a run that has ended. `report` is null unless it finished. `public_url` is where
// the server's pages are, and may be empty.
std::vector<SideGauges> GaugesOf(const v1::Run& run, const v1::Report* report,
                                 const std::string& public_url);

// Only a report names a side that is a trace. For a run that has none, these give the labels of its
// case, and its gauges for a side whose labels are known from an earlier run.
Labels CaseLabels(const v1::Run& run);
SideGauges GaugesWithoutReport(const v1::Run& run, const Labels& labels,
                               const std::string& public_url);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_SIDE_GAUGES_H_
