#include "server/rpc/report_parts.h"

#include <utility>

namespace zooparity {

std::vector<v1::Report> SplitReport(v1::Report report, size_t part_bytes) {
  v1::Report lists;
  lists.mutable_findings()->Swap(report.mutable_findings());
  lists.mutable_divergences()->Swap(report.mutable_divergences());
  lists.mutable_audits()->Swap(report.mutable_audits());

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
      *(parts.back().*add)() = std::move(entry);
    }
  };
  deal(lists.mutable_findings(), &v1::Report::add_findings);
  deal(lists.mutable_divergences(), &v1::Report::add_divergences);
  deal(lists.mutable_audits(), &v1::Report::add_audits);
  return parts;
}

}  // namespace zooparity
