#include "tests/benchmarks/campaign_tally.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "core/program/formats.h"
#include "server/engine/verdict/verdict.h"
#include "tests/support/narrow_sums.h"

namespace zooparity::campaign {
namespace {

std::string BackendOf(const v1::Report& report, int side) {
  const std::string& text = report.sides(side).backend();
  return text.substr(0, text.find(':'));
}

std::string RowOf(const v1::Audit& audit) {
  return absl::StrCat(audit.op(), " | ", Name(audit.phase()));
}

// oneDNN's issue 6035, which the narrowest models run into and onednn_overrun.cc shows without us.
// Such a run is not healthy, and has more than the planted fault.
bool MeetsOverrun(const v1::Report& report) {
  return std::ranges::any_of(report.findings(), [](const v1::Finding& finding) {
    const std::string& command = finding.library_command();
    return absl::StrContains(finding.implementation(), "jit_1x1:avx") &&
           absl::StrContains(command, "--dir=BWD_W") && absl::StrContains(command, "kh1sh2") &&
           finding.inputs(0).shape(1) <
               (absl::StrContains(finding.implementation(), "avx512") ? 16 : 8);
  });
}

// Likewise, with onednn_lrn_crash.cc.
bool MeetsLrnCrash(const Trial& trial, const v1::Report& report) {
  return std::ranges::any_of(report.findings(), [&](const v1::Finding& finding) {
    const Operation& operation =
        trial.job.sides[finding.side()].program.operations(finding.operation());
    // With no implementation, it died while the operation was being prepared.
    return finding.kind() == v1::FINDING_KIND_CRASHED && finding.implementation().empty() &&
           BackendOf(report, finding.side()) == "onednn" && operation.opcode() == LRN_BACKWARD &&
           operation.attributes().lrn().size() == 1;
  });
}

// oneDNN's LRN gradient, which is wrong in the last whole block of channels before a tail.
// onednn_edges.cc shows it.
bool MeetsLrnTail(const v1::Report& report) {
  return std::ranges::any_of(report.findings(), [&](const v1::Finding& finding) {
    const auto is_planted_here = [&](const v1::Injection& planted) {
      return planted.layer() == finding.layer();
    };
    if (finding.implementation() != "lrn_jit:avx512_core" ||
        finding.phase() != v1::PHASE_BACKWARD_DATA || finding.wrong_from_size() < 2 ||
        std::ranges::any_of(report.injections(), is_planted_here))
      return false;
    const int64_t channels = finding.inputs(0).shape(1), block = channels / 16 - 1;
    return channels % 16 != 0 && finding.wrong_from(1) / 16 == block &&
           finding.wrong_to(1) / 16 == block;
  });
}

// cuDNN's f16 convolution that gives 0 for minus infinity, which cudnn_edges.cc shows.
bool MeetsLostOverflow(const v1::Report& report) {
  return std::ranges::any_of(report.findings(), [](const v1::Finding& finding) {
    return finding.implementation() == "cudnn:engine47:tensor_core" && finding.worst_value() == 0 &&
           finding.worst_exact() < -FormatOf(DATA_TYPE_F16).largest;
  });
}

// Likewise. It may come before a planted fault, and then takes its place as the cause.
bool MeetsNarrowSum(const v1::Report& report) {
  if (report.injections().empty()) return FailsByKnownNarrowSumsAlone(report);
  return !FindsWhatWasPlanted(report) && BeginsWithKnownNarrowSum(report);
}

void PrintRun(const char* label, const Trial& trial, const v1::Report& report) {
  std::cout << label << ": " << trial.description << ": " << report.reason();
  if (!report.findings().empty())
    std::cout << " (" << report.findings(0).implementation()
              << "): " << report.findings(0).detail();
  std::cout << "\n" << std::flush;
}

std::string WhyMissed(const v1::Report& report) {
  const v1::Injection& planted = report.injections(0);
  if (!report.findings().empty()) {
    const v1::Finding& first = report.findings(0);
    return absl::StrCat(report.reason(), " (", first.implementation(), "): ", first.detail());
  }
  if (report.verdict() != v1::VERDICT_PASS) return report.reason();
  for (const v1::Audit& audit : report.audits()) {
    if (audit.side() != planted.side() || audit.step() != report.comparison().steps() - 1 ||
        audit.layer() != planted.layer() || audit.phase() != planted.phase() ||
        audit.tensor() != planted.tensor()) {
      continue;
    }
    if (audit.trivial()) return "the exact result is zero, so the fault changed nothing but noise";
    return absl::StrFormat("the error, %.2g of the result, is %.2f of the bound of %s",
                           audit.relative_error(), audit.ratio(), audit.implementation());
  }
  return "that result was not audited";
}

std::string MedianAndWorst(std::vector<double> values) {
  if (values.empty()) return "-";
  std::ranges::sort(values);
  return absl::StrFormat("%.0e, %.0e", values[values.size() / 2], values.back());
}

}  // namespace

// A crash or a hang leaves no score, and fails any test.
void Tally::Alarms::Add(const v1::Report& report, int step, bool alarm) {
  const auto& scores = report.sides(1).tolerance_scores();
  ++runs;
  audit += alarm;
  mxnet += step >= scores.size() || !(scores[step].mxnet() <= 1);
  torch_testing += step >= scores.size() || !(scores[step].torch_testing() <= 1);
}

void Tally::Add(const Trial& trial, const v1::Report& report) {
  if (MeetsOverrun(report) || MeetsLrnCrash(trial, report) || MeetsLrnTail(report) ||
      MeetsLostOverflow(report) || MeetsNarrowSum(report)) {
    ++library_bugs_;
    PrintRun("library bug", trial, report);
  } else if (!report.injections().empty()) {
    AddFaulty(trial, report);
  } else if (report.verdict() == v1::VERDICT_INCONCLUSIVE) {
    ++without_verdict_;
    PrintRun("no verdict", trial, report);
  } else {
    AddHealthy(trial, report);
  }
}

void Tally::AddHealthy(const Trial& trial, const v1::Report& report) {
  if (!report.findings().empty()) PrintRun("FALSE ALARM", trial, report);
  // The tolerances get the first step alone. Later ones would only fail them more often.
  healthy_.Add(report, 0, !report.findings().empty());
  if (trial.ordinary) healthy_ordinary_.Add(report, 0, !report.findings().empty());
  for (const v1::Side& side : report.sides()) ++runs_of_side_[side.backend()];
  results_ += report.audits_size();
  results_on_gpu_ += std::ranges::count_if(report.audits(), &v1::Audit::on_gpu);
  with_observations_ += std::ranges::any_of(report.audits(), &v1::Audit::rounded_early);
  if (!ObservesKnownNarrowSumsAlone(report)) PrintRun("observed in a new kernel", trial, report);
  for (const v1::Audit& audit : report.audits()) {
    if (audit.rounded_early()) continue;
    double& worst = margins_[RowOf(audit)].worst_ratio[BackendOf(report, audit.side())];
    worst = std::max(worst, audit.ratio());
    if (!(audit.ratio() > worst_ratio_)) continue;
    worst_ratio_ = audit.ratio();
    worst_result_ = absl::StrCat(audit.layer(), " ", audit.tensor(), " by ", audit.implementation(),
                                 ", ", trial.description);
  }
}

void Tally::AddFaulty(const Trial& trial, const v1::Report& report) {
  const v1::Injection& planted = report.injections(0);
  const bool placed = FindsWhatWasPlanted(report);
  if (!placed)
    std::cout << "MISS: " << report.comparison().inject(0) << ", " << trial.description << ": "
              << WhyMissed(report) << "\n"
              << std::flush;
  for (Alarms* alarms :
       {&faulty_, &by_kind_[planted.kind()], &by_backend_[BackendOf(report, planted.side())]}) {
    alarms->Add(report, report.comparison().steps() - 1, placed);
  }
  for (const v1::Audit& audit : report.audits()) {
    if (audit.side() == planted.side() || audit.trivial() || audit.rounded_early() ||
        audit.outcome() != v1::AUDIT_OUTCOME_WITHIN_BOUND)
      continue;
    margins_[RowOf(audit)].smallest_scales.push_back(audit.smallest_scale());
    margins_[RowOf(audit)].smallest_elements.push_back(audit.smallest_element());
  }
}

void Tally::PrintTables() const {
  const auto row = [](const std::string& name, const Alarms& alarms) {
    std::cout << absl::StrFormat("| %s | %d | %d | %d | %d |\n", name, alarms.runs, alarms.audit,
                                 alarms.mxnet, alarms.torch_testing);
  };
  std::cout << "\n| Runs | Number | zooparity | MXNet's 1e-2 | `torch.testing` "
               "|\n|---|---|---|---|---|\n";
  row("**healthy**: false alarms", healthy_);
  row("of those, photographs in fp32", healthy_ordinary_);
  row("**with a fault**: found", faulty_);
  for (const auto& [backend, alarms] : by_backend_) row("on `" + backend + "`", alarms);
  for (const auto& [kind, alarms] : by_kind_) row("`" + kind + "`", alarms);

  std::cout << "\n| Operation | Phase | Worst share, oneDNN | Worst share, cuDNN | Smallest scale: "
               "median, worst | Smallest element: median, worst |\n"
               "|---|---|---|---|---|---|\n";
  for (const auto& [name, margins] : margins_) {
    const auto worst = [&ratios = margins.worst_ratio](const char* backend) {
      return ratios.contains(backend) ? absl::StrFormat("%.2f", ratios.at(backend)) : "-";
    };
    std::cout << absl::StrFormat("| %s | %s | %s | %s | %s |\n", name, worst("onednn"),
                                 worst("cudnn"), MedianAndWorst(margins.smallest_scales),
                                 MedianAndWorst(margins.smallest_elements));
  }
  std::cout << "\n";
  for (const auto& [side, runs] : runs_of_side_)
    std::cout << runs << " healthy runs had " << side << "\n";
  std::cout << absl::StrFormat(
      "%d healthy runs had observations.\n"
      "Not counted: %d runs with no verdict, %d that met a known library bug.\n"
      "Of %d healthy results a GPU passed %d. The worst had %.2f of its bound: %s\n",
      with_observations_, without_verdict_, library_bugs_, results_, results_on_gpu_, worst_ratio_,
      worst_result_);
}

bool Tally::MeetsTheMark() const {
  return healthy_.runs + faulty_.runs > 0 && healthy_.audit == 0 &&
         100 * faulty_.audit >= 99 * faulty_.runs;
}

}  // namespace zooparity::campaign
