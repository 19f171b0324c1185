#ifndef ZOOPARITY_TESTS_BACKENDS_CONFORMANCE_H_
#define ZOOPARITY_TESTS_BACKENDS_CONFORMANCE_H_

#include <algorithm>
#include <functional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "tests/support/graph_runs.h"
#include "tests/support/narrow_sums.h"
#include "tests/support/status_matchers.h"

// Every operation, in every phase, on every backend and layout. Each case is a small graph that
// must pass the audit and agree with the reference. The reference is a side too, which tests the
// audit's own arithmetic against it at fp64's bounds.

namespace zooparity {

using Body = std::function<NodeId(GraphBuilder&, NodeId)>;

// Every result must have been judged, too.
inline bool HasOnlyKnownNarrowSums(const v1::Report& report) {
  return FailsByKnownNarrowSumsAlone(report) &&
         std::ranges::all_of(report.audits(), [](const v1::Audit& audit) {
           return audit.outcome() == v1::AUDIT_OUTCOME_WITHIN_BOUND ||
                  audit.outcome() == v1::AUDIT_OUTCOME_BEYOND_BOUND;
         });
}

class Conformance : public testing::TestWithParam<const char*> {
 public:
  void SetUp() override {
    if (const absl::Status status = CheckCanRun(GetParam()); !status.ok()) GTEST_SKIP() << status;
  }

  static bool Has(const char* setting) { return absl::StrContains(GetParam(), setting); }
  static bool IsNarrow() { return Has("tf32") || Has("dtype="); }

  // `lost` names a tensor that is audited, but whose value this side does not keep.
  static void Check(const Shape& input, const Body& body, const std::string& lost = "") {
    const Graph graph = Around(input, body);
    for (const v1::Mode mode : {v1::MODE_TRAINING, v1::MODE_INFERENCE}) {
      SCOPED_TRACE(absl::StrCat(ShapeName(input), " to ", ShapeName(graph.nodes.rbegin()[2].shape),
                                " in ", Name(mode)));
      v1::Comparison request = TestRequest({"reference", GetParam()});
      request.set_mode(mode);
      ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(graph, request));
      ASSERT_TRUE(report.verdict() == v1::VERDICT_PASS || HasOnlyKnownNarrowSums(report))
          << report.reason()
          << (report.findings().empty() ? "" : "\n" + report.findings(0).DebugString());
      EXPECT_TRUE(ObservesKnownNarrowSumsAlone(report));
      ExpectCloseToReference(report, lost);
    }
  }

  static bool HasNarrowPooling() {
    return Has("onednn:dtype=") || (Has("cudnn:dtype=") && Has("nchw"));
  }

  // Group and RMS norm.
  static bool HasRecentNorms() { return !Has("libdnnl.so.2"); }

  // For channels that are no multiple of 8, cuDNN chooses an engine that rounds before the bias.
  static Graph HealthyFusions() {
    return Has("cudnn:dtype=") && !Has("nchw") ? GraphOfFusions(8) : GraphOfFusions();
  }

  // A check of the audit from outside: it could be wrong in the same way as a backend.
  static void ExpectCloseToReference(const v1::Report& report, const std::string& lost = "") {
    ASSERT_FALSE(report.divergences().empty());
    for (const v1::Divergence& divergence : report.divergences()) {
      if (divergence.step() > 0 || divergence.noise() || divergence.tensor() == lost) continue;
      // Fewer bits flip enough ReLUs and maxima to part the gradients.
      if (IsNarrow() && divergence.phase() != v1::PHASE_FORWARD) continue;
      EXPECT_LT(divergence.relative_l2(), Has("=bf16") ? 8e-2
                                          : IsNarrow() ? 1e-2
                                                       : 1e-4)
          << divergence.DebugString();
    }
  }

  static void ExpectEveryScaledResultPlaced(const Graph& graph);
  static void ExpectEveryOperationReplays(const Graph& graph);

  static void CheckConvolution(const Shape& input,
                               const GraphBuilder::ConvolutionOptions& options) {
    Check(input,
          [&](GraphBuilder& graph, NodeId x) { return graph.Convolution("conv", x, options); });
  }
};

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_BACKENDS_CONFORMANCE_H_
