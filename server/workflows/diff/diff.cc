#include "server/workflows/diff/diff.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/reports/text/run/library_text.h"
#include "server/reports/text/run/profile_text.h"
#include "server/reports/common/table.h"
#include "core/base/names.h"
#include "server/engine/verdict/gate.h"

namespace zooparity::cli {
namespace {

using Facts = std::map<std::string, std::string>;

constexpr size_t kMostListed = 10;

// One side of one run.
struct SideOfRun {
  const v1::Side& side() const { return report.sides(index); }

  const v1::Report& report;
  int index;
};

// A row for each fact that differs.
std::vector<Row> Differences(const Facts& before, const Facts& after) {
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [name, value] : before) both[name] = {value, "-"};
  for (const auto& [name, value] : after)
    both.try_emplace(name, "-", "").first->second.second = value;
  std::vector<Row> rows;
  for (const auto& [name, values] : both) {
    if (values.first != values.second) rows.push_back({name, values.first, "->", values.second});
  }
  return rows;
}

std::string Section(const std::string& title, std::vector<Row> rows, const std::string& indent) {
  if (rows.empty()) return absl::StrCat(indent, title, ": the same\n");
  const size_t more = rows.size() - std::min(rows.size(), 2 * kMostListed);
  rows.resize(rows.size() - more);
  return absl::StrCat(indent, title, ":\n", Tabulate(rows, indent + "  "),
                      more > 0 ? absl::StrCat(indent, "  and ", more, " more\n") : "");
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

std::string StepTime(const v1::Side& side) {
  return side.step_seconds().empty() ? "-" : Milliseconds(std::ranges::min(side.step_seconds()));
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

std::vector<Row> ImplementationChanges(const AuditPairs& pairs) {
  std::vector<v1::ImplementationChange> changes;
  for (const auto& [old, now] : pairs) {
    if (now->step() != 0 || old->implementation() == now->implementation()) continue;
    v1::ImplementationChange& change = changes.emplace_back();
    change.set_layer(now->layer());
    change.set_op(now->op());
    change.set_phase(now->phase());
    change.set_baseline_implementation(old->implementation());
    change.set_implementation(now->implementation());
  }
  return FoldChanges(changes);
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

std::string DescribeSide(const SideOfRun& before, const SideOfRun& after) {
  const v1::Side &old = before.side(), &now = after.side();
  const AuditPairs pairs = CommonResults(before, after);
  const std::string name = old.backend() == now.backend()
                               ? now.backend()
                               : absl::StrCat(old.backend(), " -> ", now.backend());
  return absl::StrCat(
      "\n", Printable(name), "\n",
      Section("environment",
              Differences({old.environment().begin(), old.environment().end()},
                          {now.environment().begin(), now.environment().end()}),
              "  "),
      pairs.empty() ? "" : Section("implementations", ImplementationChanges(pairs), "  "),
      "  bits: ", Printable(DescribeBits(pairs, before.report, after.report)), "\n",
      Section("numbers", Differences(NumbersOf(old), NumbersOf(now)), "  "),
      Section("findings", Differences(FindingsOf(before), FindingsOf(after)), "  "),
      "  step time: ", StepTime(old), " -> ", StepTime(now), "\n", DescribeSlowdowns(old, now));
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

std::string DescribeChanges(const v1::Report& before, const v1::Report& after) {
  const ReportHeadline from = HeadlineOf(before), to = HeadlineOf(after);
  std::string text = Tabulate({{"from", before.run_id(), from.word, from.reason},
                               {"to", after.run_id(), to.word, to.reason}});
  absl::StrAppend(&text, "\n",
                  Section("request", Differences(RequestOf(before), RequestOf(after)), ""));
  const std::vector<int> partners = PairSides(before, after);
  for (int side = 0; side < after.sides_size(); ++side) {
    if (partners[side] >= 0) text += DescribeSide({before, partners[side]}, {after, side});
  }
  return text;
}

}  // namespace zooparity::cli
