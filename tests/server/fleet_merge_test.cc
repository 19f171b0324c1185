#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

#include "absl/strings/str_cat.h"
#include "server/fleet/parts.h"
#include "server/fleet/suspicion.h"

namespace zooparity::fleet {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

Outcome Pass(const std::string& host = "a") {
  Outcome outcome;
  outcome.set_host(host);
  v1::Report& report = *outcome.mutable_report();
  report.set_verdict(v1::VERDICT_PASS);
  report.add_audits()->set_outcome(v1::AUDIT_OUTCOME_WITHIN_BOUND);
  for (const char* backend : {"onednn", "cudnn"}) {
    v1::Side& side = *report.add_sides();
    side.set_backend(backend);
    side.set_steps(1);
    side.mutable_coverage()->set_arithmetic_share(1);
  }
  return outcome;
}

Outcome Fail(const std::string& layer = "conv", double error = 1e-3,
             v1::FindingKind kind = v1::FINDING_KIND_WRONG) {
  Outcome outcome = Pass();
  outcome.mutable_report()->set_verdict(v1::VERDICT_FAIL);
  v1::Finding& finding = *outcome.mutable_report()->add_findings();
  finding.set_side(1);
  finding.set_layer(layer);
  finding.set_kind(kind);
  finding.set_relative_error(error);
  finding.set_ratio(error * 1e4);
  return outcome;
}

Outcome NoReport(absl::StatusCode code, const std::string& message) {
  Outcome outcome;
  outcome.set_code(static_cast<int>(code));
  outcome.set_message(message);
  return outcome;
}

Outcome CutShort(Outcome outcome, v1::Verdict verdict) {
  outcome.mutable_report()->set_verdict(verdict);
  outcome.mutable_report()->set_gap("it broke off");
  outcome.mutable_report()->mutable_sides(1)->set_incomplete(true);
  return outcome;
}

// Of two parts: the seeds 10 to 11 and 12 to 13, or the hosts a and b.
class MergeTest : public testing::TestWithParam<std::string> {
 protected:
  static bool by_seeds() { return GetParam() == "seeds"; }
  static std::string second_place() { return by_seeds() ? "seeds 12 to 13" : "on b"; }

  static absl::StatusOr<v1::Report> Merge(const Outcome& first, const Outcome& second) {
    v1::Comparison request;
    request.set_seed(10);
    request.set_seeds(by_seeds() ? 4 : 1);
    request.set_each_host(!by_seeds());
    return by_seeds() ? MergeSeeds(request, {first, second})
                      : CompareHosts(request, {{{"a"}, {first}}, {{"b"}, {second}}});
  }

  static std::vector<Outcome> Unfinished() {
    Outcome undecided = Pass();
    undecided.mutable_report()->clear_verdict();
    return {NoReport(absl::StatusCode::kUnavailable, "its agent is down"),
            NoReport(absl::StatusCode::kInvalidArgument, "a record is damaged"),
            NoReport(absl::StatusCode::kCancelled, "cancelled"),
            Outcome(),
            undecided,
            CutShort(Pass(), v1::VERDICT_INCONCLUSIVE)};
  }
};

TEST_P(MergeTest, PartsThatAllPassLeaveNoGap) {
  const v1::Report report = Merge(Pass(), Pass()).value();
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS);
  EXPECT_EQ(report.gap(), "");
  EXPECT_FALSE(report.sides(1).incomplete());
}

TEST_P(MergeTest, AnUnfinishedPartIsNamedAndIsNoPass) {
  for (const Outcome& part : Unfinished()) {
    SCOPED_TRACE(part.ShortDebugString());
    const absl::StatusOr<v1::Report> report = Merge(Pass(), part);
    if (!report.ok()) {
      EXPECT_FALSE(absl::IsCancelled(report.status()));
      EXPECT_THAT(std::string(report.status().message()), HasSubstr(second_place()));
      continue;
    }
    EXPECT_EQ(report->verdict(), v1::VERDICT_INCONCLUSIVE);
    EXPECT_THAT(report->reason(), HasSubstr(second_place()));
    EXPECT_THAT(report->gap(), HasSubstr(second_place()));
    EXPECT_TRUE(report->sides(1).incomplete());
  }
}

TEST_P(MergeTest, AFailureStaysOneAndHidesNoGap) {
  std::vector<Outcome> parts = Unfinished();
  parts.push_back(CutShort(Fail(), v1::VERDICT_FAIL));
  for (const Outcome& part : parts) {
    SCOPED_TRACE(part.ShortDebugString());
    const v1::Report report = Merge(Fail(), part).value();
    EXPECT_EQ(report.verdict(), v1::VERDICT_FAIL);
    EXPECT_THAT(report.gap(), HasSubstr(second_place()));
    EXPECT_TRUE(report.sides(1).incomplete());
    EXPECT_EQ(report.sides(0).incomplete(), part.report().gap().empty());
    EXPECT_NE(Merge(part, Fail())->gap(), "");
  }
}

TEST_P(MergeTest, AFindingHasTheLargestErrorOfAnyPart) {
  for (const double error : {1.5e-3, 2.0}) {
    for (const v1::Report& report :
         {*Merge(Fail(), Fail("conv", error)), *Merge(Fail("conv", error), Fail())}) {
      ASSERT_EQ(report.findings_size(), 1);
      EXPECT_EQ(report.findings(0).relative_error(), error);
      EXPECT_EQ(report.findings(0).ratio(), error * 1e4);
    }
  }
  EXPECT_TRUE(std::isnan(Merge(Fail(), Fail("conv", NAN))->findings(0).relative_error()));
}

TEST_P(MergeTest, AFindingHidesNoOtherKindAndNoConsequence) {
  EXPECT_EQ(Merge(Fail(), Fail("conv", 0, v1::FINDING_KIND_CRASHED))->findings_size(), 2);
  Outcome worse = Fail();
  *worse.mutable_report()->mutable_findings(0)->add_consequences() =
      Fail("dense").report().findings(0);
  EXPECT_EQ(Merge(Fail(), worse)->findings(0).consequences_size(), 1);
}

TEST_P(MergeTest, ObservationsAndOverspendsOfEachPartAreKept) {
  const auto remarkable = [](double size) {
    Outcome outcome = Pass();
    *outcome.mutable_report()->add_observations() = Fail("conv", size).report().findings(0);
    v1::Overspend& overspend = *outcome.mutable_report()->add_overspends();
    overspend.set_budget("logits");
    overspend.set_relative_l2(size);
    return outcome;
  };
  for (const Outcome& first : {Pass(), remarkable(0.25)}) {
    const v1::Report report = Merge(first, remarkable(0.5)).value();
    ASSERT_EQ(report.observations_size(), 1);
    EXPECT_EQ(report.observations(0).relative_error(), 0.5);
    ASSERT_EQ(report.overspends_size(), 1);
    EXPECT_EQ(report.overspends(0).relative_l2(), 0.5);
    EXPECT_THAT(report.notes(), Contains(HasSubstr(second_place())));
  }
}

INSTANTIATE_TEST_SUITE_P(Fleet, MergeTest, testing::Values("seeds", "hosts"),
                         [](const auto& info) { return info.param; });

TEST(CompareHostsTest, NamesEachTargetWhenNoneHasAReport) {
  const Outcome down = NoReport(absl::StatusCode::kUnavailable, "its agent is down");
  const absl::Status status = CompareHosts({}, {{{"a", 0}, {down}}, {{"b"}, {down}}}).status();
  EXPECT_EQ(status, absl::UnavailableError("on a GPU 0, on b: its agent is down"));
}

using Behaviour = std::function<Outcome(int host, int run)>;

// As the server does, until no target needs another run.
std::vector<Trial> Try(int hosts, const Behaviour& behaviour) {
  std::vector<Trial> trials(hosts);
  for (int host = 0; host < hosts; ++host)
    trials[host] = {{absl::StrCat(host)}, {behaviour(host, 0)}};
  for (bool again = true; std::exchange(again, false);) {
    const std::vector<Standing> standings = Weigh(trials);
    for (int host = 0; host < hosts; ++host) {
      if (!standings[host].needs_rerun) continue;
      Outcomes& runs = trials[host].runs;
      runs.push_back(behaviour(host, static_cast<int>(runs.size())));
      EXPECT_LE(std::ssize(runs), 1 + kMostReruns);
      again = true;
    }
  }
  return trials;
}

int CountSuspects(const std::vector<Trial>& trials) {
  return static_cast<int>(std::ranges::count_if(Weigh(trials), &Standing::suspect));
}

TEST(SuspicionTest, AHostThatAlwaysFailsIsSuspectAfterAFewReruns) {
  for (const auto& [hosts, runs] : {std::pair(2, 8), {3, 6}, {8, 5}}) {
    const v1::Report report =
        *CompareHosts({}, Try(hosts, [](int host, int) { return host == 1 ? Fail() : Pass(); }));
    const v1::HostResult& result = report.hosts(0);
    EXPECT_EQ(std::tuple(result.host(), result.suspect(), result.runs(), result.failures()),
              std::tuple("1", true, runs, runs));
  }
}

TEST(SuspicionTest, OneFailureStaysAFailureAndMakesNoSuspect) {
  const v1::Report report = *CompareHosts(
      {}, Try(8, [](int host, int run) { return host == 5 && run == 0 ? Fail() : Pass(); }));
  EXPECT_EQ(report.verdict(), v1::VERDICT_FAIL);
  EXPECT_THAT(report.reason(), AllOf(HasSubstr("on 5"), Not(HasSubstr("whose like pass"))));
  EXPECT_FALSE(report.hosts(0).suspect());
  EXPECT_THAT(report.notes(), Contains(HasSubstr("5 failed in 1 of 9 runs")));
}

TEST(SuspicionTest, AFindingOfARerunIsKept) {
  const v1::Report report = *CompareHosts(
      {}, Try(3, [](int host, int run) {
        return host == 0 && run == 0 ? Fail() : host == 2 && run == 3 ? Fail("dense") : Pass();
      }));
  ASSERT_EQ(report.findings_size(), 2);
  EXPECT_EQ(
      std::tuple(report.hosts(1).host(), report.hosts(1).verdict(), report.hosts(1).failures()),
      std::tuple("2", v1::VERDICT_FAIL, 1));
}

TEST(SuspicionTest, AFaultThatAllHaveHidesNoSuspect) {
  const std::vector<Trial> trials = Try(4, [](int host, int) {
    Outcome outcome = Fail();
    if (host == 2) *outcome.mutable_report()->add_findings() = Fail("dense").report().findings(0);
    return outcome;
  });
  EXPECT_EQ(CountSuspects(trials), 1);
  EXPECT_TRUE(Weigh(trials)[2].suspect);
}

TEST(SuspicionTest, RerunsEndWhenTheHostOrItsControlsGoDown) {
  for (const int lost : {0, 1}) {
    const v1::Report report =
        *CompareHosts({}, Try(2, [&](int host, int run) {
                        if (host == lost && run > 0)
                          return NoReport(absl::StatusCode::kUnavailable, "down");
                        return host == 0 ? Fail() : Pass();
                      }));
    EXPECT_EQ(std::tuple(report.verdict(), report.gap(), report.hosts(0).suspect()),
              std::tuple(v1::VERDICT_FAIL, "", false));
    EXPECT_LE(report.hosts(0).runs(), 2);
  }
}

TEST(SuspicionTest, AFlakyLibraryMakesNoSuspect) {
  std::mt19937 dice(1);
  int suspects = 0;
  for (const int hosts : {2, 4, 16}) {
    for (const unsigned percent : {5, 25, 50}) {
      for (int fleet = 0; fleet < 40; ++fleet) {
        suspects += CountSuspects(
            Try(hosts, [&](int, int) { return dice() % 100 < percent ? Fail() : Pass(); }));
      }
    }
  }
  EXPECT_EQ(suspects, 0);
}

TEST(SuspicionTest, AHostThatFailsHalfOfItsRunsAnywhereIsSuspect) {
  std::mt19937 dice(1);
  int caught = 0;
  for (int fleet = 0; fleet < 100; ++fleet) {
    caught += CountSuspects(Try(8, [&](int host, int run) {
      const bool fails = host == 3 && (run == 0 || dice() % 2 == 0);
      return fails ? Fail(absl::StrCat("layer", run)) : Pass();
    }));
  }
  EXPECT_GE(caught, 97);
}

}  // namespace
}  // namespace zooparity::fleet
