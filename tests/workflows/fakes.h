#ifndef ZOOPARITY_TESTS_WORKFLOWS_FAKES_H_
#define ZOOPARITY_TESTS_WORKFLOWS_FAKES_H_

#include <functional>
#include <utility>
#include <vector>

#include "server/workflows/runner.h"

namespace zooparity {

// Answers each request by a function. An error stands for a request that was not accepted.
class FakeRunner : public Runner {
 public:
  using Answer = std::function<absl::StatusOr<v1::Report>(const v1::Comparison&)>;

  explicit FakeRunner(Answer answer) : answer_(std::move(answer)) {}

  RunResult Run(const v1::Comparison& request, const std::string& request_id) override {
    calls.push_back("run " + request_id);
    absl::StatusOr<v1::Report> report = answer_(request);
    if (!report.ok()) return {report.status(), report.status()};
    return {v1::Run(), std::move(report)};
  }

  int Lookahead() override { return lookahead; }

  void Begin(const v1::Comparison& /*request*/, const std::string& request_id) override {
    calls.push_back("begin " + request_id);
  }

  int lookahead = 0;
  std::vector<std::string> calls;

 private:
  const Answer answer_;
};

// Of two sides that each ran one step of one layer.
inline v1::Report Healthy() {
  v1::Report report;
  report.set_verdict(v1::VERDICT_PASS);
  report.mutable_comparison()->set_model("net.onnx");
  report.mutable_comparison()->set_steps(1);
  report.mutable_comparison()->set_repeat(1);
  report.mutable_comparison()->set_seeds(1);
  for (const char* backend : {"onednn", "cudnn"}) {
    v1::Audit& audit = *report.add_audits();
    audit.set_side(report.sides_size());
    audit.set_layer("conv");
    audit.set_phase(v1::PHASE_FORWARD);
    audit.set_implementation("jit:avx2");
    v1::Side& side = *report.add_sides();
    side.set_backend(backend);
    side.add_losses(1);
    side.mutable_repeatability()->mutable_frequency()->set_runs(1);
  }
  return report;
}

inline v1::Report Faulty(v1::FindingKind kind, bool known = false) {
  v1::Report report = Healthy();
  report.set_verdict(v1::VERDICT_FAIL);
  v1::Finding& finding = *report.add_findings();
  finding.set_kind(kind);
  finding.set_side(1);
  finding.set_layer("conv");
  if (known) report.mutable_comparison()->add_known_faults()->set_name("old");
  return report;
}

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_WORKFLOWS_FAKES_H_
