#include "server/workflows/diff/diff.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"

namespace zooparity {
namespace {

using Facts = std::map<std::string, std::string>;

// One side of one run.
struct SideOfRun {
  const v1::Side& side() const { return report.sides(index); }

  const v1::Report& report;
  int index;
};

google::protobuf::RepeatedPtrField<v1::Change> Differences(const Facts& before,
                                                           const Facts& after) {
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [name, value] : before) both[name] = {value, "-"};
  for (const auto& [name, value] : after)
    both.try_emplace(name, "-", "").first->second.second = value;
  google::protobuf::RepeatedPtrField<v1::Change> changes;
  for (const auto& [name, values] : both) {
    if (values.first == values.second) continue;
    v1::Change& change = *changes.Add();
    change.set_name(Printable(name));
    change.set_before(Printable(values.first));
    change.set_after(Printable(values.second));
  }
  return changes;
}

Facts RequestOf(const v1::Report& report) {
  const v1::Comparison& request = report.comparison();
  Facts facts = {{"zooparity", report.zooparity_version()},
                 {"inputs digest", report.inputs_digest()}};
  for (const auto& [name, value] : request.labels()) facts["label " + name] = value;
  for (const auto& [path, digest] : request.uploads())
    facts["file " + ModelName(path)] = digest.substr(0, 16);

  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseUtf8StringEscaping(true);
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  request.GetReflection()->ListFields(request, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->is_map()) continue;
    std::vector<std::string> values(
        field->is_repeated() ? request.GetReflection()->FieldSize(request, field) : 1);
    for (int i = 0; i < std::ssize(values); ++i)
      printer.PrintFieldValueToString(request, field, field->is_repeated() ? i : -1, &values[i]);
    facts[field->name()] = absl::StrJoin(values, " ");
  }
  return facts;
}

Facts NumbersOf(const v1::Side& side) {
  Facts facts;
  if (side.losses().empty()) return facts;
  for (const int step : {0, side.losses_size() - 1}) {
    facts[absl::StrCat("loss, step ", step)] = absl::StrFormat("%.9g", side.losses(step));
    if (step < side.logits_relative_l2_size())
      facts[absl::StrCat("logits from side 0, step ", step)] =
          absl::StrFormat("%.3e", side.logits_relative_l2(step));
  }
  facts["worst error / bound"] = absl::StrFormat("%.4g", side.repeatability().worst_ratio());
  return facts;
}

Facts FindingsOf(const SideOfRun& of) {
  Facts facts;
  for (const v1::Finding& finding : of.report.findings()) {
    if (finding.side() == of.index)
      facts.emplace(absl::StrCat(finding.layer(), ", ", Name(finding.phase())),
                    Name(finding.kind()));
  }
  return facts;
}

using AuditPairs = std::vector<std::pair<const v1::Audit*, const v1::Audit*>>;

// The results that both runs have, in the order in which the later computed them.
AuditPairs CommonResults(const SideOfRun& before, const SideOfRun& after) {
  const auto key = [](const v1::Audit& audit) {
    return std::tuple(audit.step(), audit.layer(), audit.phase(), audit.tensor());
  };
  std::map<decltype(key(v1::Audit())), const v1::Audit*> earlier;
  for (const v1::Audit& audit : before.report.audits()) {
    if (audit.side() == before.index) earlier[key(audit)] = &audit;
  }
  AuditPairs pairs;
  for (const v1::Audit& audit : after.report.audits()) {
    if (audit.side() == after.index && earlier.contains(key(audit)))
      pairs.emplace_back(earlier[key(audit)], &audit);
  }
  return pairs;
}

void AddImplementationChanges(const AuditPairs& pairs, v1::SideDiff& diff) {
  for (const auto& [old, now] : pairs) {
    if (now->step() != 0 || old->implementation() == now->implementation()) continue;
    v1::ImplementationChange& change = *diff.add_implementations();
    change.set_layer(now->layer());
    change.set_op(now->op());
    change.set_phase(now->phase());
    change.set_baseline_implementation(old->implementation());
    change.set_implementation(now->implementation());
  }
}

std::string DescribeBits(AuditPairs pairs, const v1::Report& before, const v1::Report& after) {
  std::erase_if(pairs, [](const auto& pair) {
    return pair.first->fingerprint() == 0 || pair.second->fingerprint() == 0;
  });
  if (pairs.empty()) return "the reports have no fingerprints of the same results";
  if (before.fingerprint_method() != after.fingerprint_method())
    return "cannot be compared, since the two versions of zooparity fingerprint them differently";
  const bool same_inputs = before.inputs_digest() == after.inputs_digest();
  const auto differs = [](const auto& pair) {
    return pair.first->fingerprint() != pair.second->fingerprint();
  };
  const auto first = std::ranges::find_if(pairs, differs);
  if (first == pairs.end()) return absl::StrCat("the same in all ", pairs.size(), " results");
  const v1::Audit& audit = *first->second;
  return absl::StrCat("first differ in step ", audit.step(), ", ", audit.layer(), ", ",
                      Name(audit.phase()), " ", audit.tensor(), " (", audit.op(), ", ",
                      audit.implementation(), "); ", std::ranges::count_if(pairs, differs), " of ",
                      pairs.size(), " results differ", same_inputs ? "" : ", and so do the inputs");
}

v1::SideDiff DiffOfSide(const SideOfRun& before, const SideOfRun& after) {
  v1::SideDiff diff;
  const v1::Side& old = *diff.mutable_before() = before.side();
  const v1::Side& now = *diff.mutable_after() = after.side();
  *diff.mutable_environment() = Differences({old.environment().begin(), old.environment().end()},
                                            {now.environment().begin(), now.environment().end()});
  const AuditPairs pairs = CommonResults(before, after);
  diff.set_common_results(static_cast<int>(pairs.size()));
  AddImplementationChanges(pairs, diff);
  diff.set_bits(DescribeBits(pairs, before.report, after.report));
  *diff.mutable_numbers() = Differences(NumbersOf(old), NumbersOf(now));
  *diff.mutable_findings() = Differences(FindingsOf(before), FindingsOf(after));
  return diff;
}

v1::RunDiff::End EndOf(const v1::Report& report) {
  v1::RunDiff::End end;
  end.set_run_id(report.run_id());
  *end.mutable_headline() = report.headline();
  return end;
}

// For each side of `after`, that of `before`, or -1: those of the same name, then the others in
// order.
std::vector<int> PairSides(const v1::Report& before, const v1::Report& after) {
  std::vector<int> free(before.sides_size()), partners(after.sides_size(), -1);
  std::iota(free.begin(), free.end(), 0);
  for (const bool by_name : {true, false}) {
    for (int side = 0; side < after.sides_size(); ++side) {
      const auto found = std::ranges::find_if(free, [&](int old) {
        return !by_name || before.sides(old).backend() == after.sides(side).backend();
      });
      if (partners[side] >= 0 || found == free.end()) continue;
      partners[side] = *found;
      free.erase(found);
    }
  }
  return partners;
}

}  // namespace

v1::RunDiff DiffOf(const v1::Report& before, const v1::Report& after) {
  v1::RunDiff diff;
  *diff.mutable_before() = EndOf(before);
  *diff.mutable_after() = EndOf(after);
  *diff.mutable_request() = Differences(RequestOf(before), RequestOf(after));
  const std::vector<int> partners = PairSides(before, after);
  for (int side = 0; side < after.sides_size(); ++side) {
    if (partners[side] >= 0)
      *diff.add_sides() = DiffOfSide({before, partners[side]}, {after, side});
  }
  return diff;
}

}  // namespace zooparity
