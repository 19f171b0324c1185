#include "server/rpc/report_parts.h"

#include <functional>
#include <utility>

namespace zooparity {

std::vector<v1::Report> SplitReport(v1::Report report, size_t part_bytes) {
  v1::Report lists;
  lists.mutable_findings()->Swap(report.mutable_findings());
  lists.mutable_observations()->Swap(report.mutable_observations());
  lists.mutable_divergences()->Swap(report.mutable_divergences());
  lists.mutable_audits()->Swap(report.mutable_audits());
  lists.mutable_seeds()->Swap(report.mutable_seeds());
  lists.mutable_outputs()->Swap(report.mutable_outputs());
  if (report.has_explanation())
    lists.mutable_explanation()->mutable_contrasts()->Swap(
        report.mutable_explanation()->mutable_contrasts());

  size_t bytes = report.ByteSizeLong();
  std::vector<v1::Report> parts;
  parts.push_back(std::move(report));
  const auto deal = [&](auto* entries, auto add) {
    for (auto& entry : *entries) {
      if (bytes >= part_bytes) {
        parts.emplace_back();
        bytes = 0;
      }
      bytes += entry.ByteSizeLong();
      *std::invoke(add, parts.back()) = std::move(entry);
    }
  };
  deal(lists.mutable_findings(), &v1::Report::add_findings);
  deal(lists.mutable_observations(), &v1::Report::add_observations);
  deal(lists.mutable_divergences(), &v1::Report::add_divergences);
  deal(lists.mutable_audits(), &v1::Report::add_audits);
  deal(lists.mutable_seeds(), &v1::Report::add_seeds);
  deal(lists.mutable_outputs(), &v1::Report::add_outputs);
  deal(lists.mutable_explanation()->mutable_contrasts(),
       [](v1::Report& part) { return part.mutable_explanation()->add_contrasts(); });
  return parts;
}

}  // namespace zooparity
