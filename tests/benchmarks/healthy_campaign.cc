// healthy_campaign FIRST_SEED RUNS SIDE SIDE...
//
// Compares healthy sides on drawn models, batches, step counts and kinds of image. It prints each
// false alarm, and how close each kind of result came to its bound. A run follows from its seed.

#include <iostream>
#include <map>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "models/zoo/zoo.h"
#include "proto/names.h"
#include "proto/status_macros.h"
#include "tests/support/awkward_images.h"
#include "tests/support/graph_runs.h"

namespace zooparity {
namespace {

struct Trial {
  std::string description;
  Job job;
};

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // Not a standard distribution, since those differ between libraries.
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[engine_() % choices.size()];
  }

 private:
  std::mt19937_64 engine_;
};

// Shallow models of every family and width, so that most of the time goes into different shapes.
absl::StatusOr<Graph> DrawGraph(Dice& dice, std::string& description) {
  ModelSize size{dice.Pick<int64_t>({1, 2, 3, 4, 10}),
                 dice.Pick<int64_t>({33, 48, 64, 97, 128, 224}), dice.Pick<int64_t>({2, 10, 1000})};
  const auto width = dice.Pick<int64_t>({6, 16, 32, 64});
  const int family = dice.Pick<int>({0, 1, 2, 3, 4});
  if (family == 4) size.image_size = std::max<int64_t>(size.image_size, 64);
  const std::vector<int> stages(size.image_size > 100 ? 2 : 3, 1);
  description =
      absl::StrFormat("%s of width %d, batch %d at %d", family == 4 ? "DenseNet" : "ResNet", width,
                      size.batch, size.image_size);
  if (family == 4) return Build(DenseNet{{2, 2}, width, width / 2}, size);
  return Build(ResNet{1 + family % 2, family >= 2, stages, width}, size);
}

absl::StatusOr<Trial> DrawTrial(uint64_t seed, const std::vector<std::string>& sides) {
  Dice dice(seed);
  Trial trial;
  ASSIGN_OR_RETURN(const Graph graph, DrawGraph(dice, trial.description));
  const bool large = ElementCount(graph.nodes[0].shape) > 100'000;
  const std::string kind = dice.Pick(ImageKinds());
  v1::Comparison request = TestRequest(sides);
  request.set_seed(seed);
  request.set_timeout(20);
  request.set_steps(large ? dice.Pick<int>({1, 2}) : dice.Pick<int>({1, 2, 2, 3, 3, 5, 20}));
  request.set_mode(dice.Pick<int>({0, 1, 2, 3, 4, 5}) == 0 ? v1::MODE_INFERENCE
                                                           : v1::MODE_TRAINING);
  request.set_lr(dice.Pick<double>({0.01, 0.1, 1}));
  request.set_momentum(dice.Pick<double>({0, 0.9}));
  request.set_weight_decay(dice.Pick<double>({0, 1e-4}));
  absl::StrAppendFormat(&trial.description, ", %s, %d steps of %s, seed %d", kind, request.steps(),
                        Name(request.mode()), seed);
  ASSIGN_OR_RETURN(trial.job, TestJob(graph, request));
  ASSIGN_OR_RETURN(trial.job.fill_batch, AwkwardBatches(kind, seed, graph));
  return trial;
}

class Tally {
 public:
  void Add(const Trial& trial, const v1::Report& report) {
    ++verdicts_[Name(report.verdict())];
    if (report.verdict() != v1::VERDICT_PASS) {
      std::cout << Name(report.verdict()) << ": " << trial.description << ": " << report.reason()
                << "\n";
    }
    if (!report.findings().empty()) {
      std::cout << "  " << report.findings(0).tensor() << ", "
                << report.findings(0).implementation() << ": " << report.findings(0).detail()
                << "\n";
    }
    for (const v1::Audit& audit : report.audits()) {
      if (audit.outcome() > v1::AUDIT_OUTCOME_BEYOND_BOUND) continue;
      const bool by_kernel = audit.op() == "convolution";
      const std::vector<std::string> backend =
          absl::StrSplit(report.sides(audit.side()).backend(), ':');
      Worst& worst = worst_[absl::StrFormat(
          "%-9s %-18s %-16s %s", backend[0], audit.op(), Name(audit.phase()),
          by_kernel && audit.tensor() != "bias_gradient" ? audit.implementation()
                                                         : audit.tensor())];
      ++worst.results;
      if (audit.ratio() > worst.ratio) worst = {worst.results, audit.ratio(), trial.description};
    }
  }

  // Whether there was no false alarm.
  bool Print() const {
    for (const auto& [kind, worst] : worst_) {
      std::cout << absl::StrFormat("%-90s %7d %6.2f  %s\n", kind, worst.results, worst.ratio,
                                   worst.trial);
    }
    for (const auto& [verdict, runs] : verdicts_) std::cout << runs << " " << verdict << "\n";
    return !verdicts_.contains("fail");
  }

 private:
  struct Worst {
    int64_t results = 0;
    double ratio = 0;
    std::string trial;
  };

  std::map<std::string, int> verdicts_;
  std::map<std::string, Worst> worst_;
};

absl::StatusOr<bool> Campaign(const std::vector<std::string>& arguments) {
  if (arguments.size() < 4)
    return absl::InvalidArgumentError("usage: FIRST_SEED RUNS SIDE SIDE...");
  const uint64_t first_seed = std::stoull(arguments[0]);
  const size_t runs = std::stoull(arguments[1]);
  const std::vector<std::string> sides(arguments.begin() + 2, arguments.end());
  Tally tally;
  for (size_t run = 0; run < runs; ++run) {
    // Each pair has its runs in a row, so that its workers stay warm.
    const size_t pair = run * ((sides.size() + 1) / 2) / runs;
    ASSIGN_OR_RETURN(
        const Trial trial,
        DrawTrial(first_seed + run, {sides[2 * pair], sides[(2 * pair + 1) % sides.size()]}));
    ASSIGN_OR_RETURN(const v1::Report report, RunJob(trial.job));
    tally.Add(trial, report);
    std::cout.flush();
  }
  return tally.Print();
}

}  // namespace
}  // namespace zooparity

int main(int argc, char** argv) {
  const absl::StatusOr<bool> quiet = zooparity::Campaign({argv + 1, argv + argc});
  if (!quiet.ok()) std::cerr << quiet.status().message() << "\n";
  return quiet.value_or(false) ? 0 : 1;
}
