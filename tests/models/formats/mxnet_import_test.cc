#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/status_macros.h"
#include "models/formats/import.h"
#include "models/graph/loss_choice.h"
#include "tests/support/graph_runs.h"
#include "tests/support/reference_run.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

// As version 0.8 wrote it: batch norm has three inputs, and no default is spelt out.
constexpr const char* kOldSymbol = R"json({"nodes": [
  {"op": "null", "param": {}, "name": "data", "inputs": []},
  {"op": "null", "param": {}, "name": "bn_gamma", "inputs": []},
  {"op": "null", "param": {}, "name": "bn_beta", "inputs": []},
  {"op": "BatchNorm", "param": {}, "name": "bn", "inputs": [[0, 0], [1, 0], [2, 0]]},
  {"op": "_Plus", "param": {}, "name": "add", "inputs": [[3, 0], [3, 0]]},
  {"op": "Pooling", "param": {"kernel": "(1,2)", "pool_type": "avg"}, "name": "pool", "inputs": [[4, 0]]},
  {"op": "null", "param": {}, "name": "softmax_label", "inputs": []},
  {"op": "SoftmaxOutput", "param": {}, "name": "softmax", "inputs": [[5, 0], [6, 0]]}],
  "arg_nodes": [0, 1, 2, 6], "heads": [[7, 0]]})json";

Array Of(const Shape& shape, const std::vector<double>& numbers) {
  return Array::Make(shape, false, [&](int64_t i) { return numbers[i]; });
}

absl::StatusOr<Graph> Import(const std::string& symbol) {
  const ScratchFolder folder;
  ImportOptions options{.inputs = {{"data", Of({1, 2, 1, 2}, {1, 5, 2, 2})}}};
  options.weights = {{"bn_gamma", Of({2}, {9, 9})},
                     {"bn_beta", Of({2}, {0.5, 0})},
                     {"bn_moving_mean", Of({2}, {1, 0})},
                     {"bn_moving_var", Of({2}, {3.999, 0.999})}};
  ASSIGN_OR_RETURN(const File file, File::Open(folder.Write("net-symbol.json", symbol)));
  ASSIGN_OR_RETURN(ImportedModel model, ImportModel(file, Files(), options));
  RETURN_IF_ERROR(UseCrossEntropy(model.graph));
  return model.graph;
}

Values RunAndRead(const Graph& graph, v1::Mode mode, const TensorKey& key) {
  v1::Comparison request = TestRequest({"reference", "reference"});
  request.set_mode(mode);
  const auto run = ReferenceRun::Start(TestJob(graph, request).value()).value();
  EXPECT_EQ(run->Step(0), absl::OkStatus());
  return run->View(key).Read();
}

TEST(MxnetSymbol, HasOneMeaningInEachEra) {
  const std::string middle = absl::StrReplaceAll(
      kOldSymbol,
      {{"param", "attr"}, {"0]", "0, 0]"}, {"_Plus", "elemwise_add"}, {"(1,2)", "(1L, 2L)"}});
  const std::string newest = absl::StrReplaceAll(
      kOldSymbol, {{"param", "attrs"}, {"_Plus", "_npi_add"}, {"(1,2)", "[1, 2]"}, {"\n", "\r\n"}});
  for (const std::string& symbol : {std::string(kOldSymbol), middle, "\xEF\xBB\xBF" + newest}) {
    ASSERT_OK_AND_ASSIGN(const Graph graph, Import(symbol));
    // Gamma is fixed at 1 and epsilon is 1e-3.
    EXPECT_THAT(RunAndRead(graph, v1::MODE_INFERENCE, {"pool", v1::PHASE_FORWARD, "output"}),
                ElementsAre(DoubleNear(3, 1e-6), DoubleNear(4, 1e-6)));
    EXPECT_EQ(CountTrainableParameters(graph), 2);
  }
}

TEST(MxnetSymbol, KeepsTheBiasedVarianceWithAMomentumOnTheOldValue) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, Import(kOldSymbol));
  EXPECT_THAT(RunAndRead(graph, v1::MODE_TRAINING, {"bn", v1::PHASE_UPDATE, "running_variance"}),
              ElementsAre(DoubleNear(0.9 * 3.999 + 0.1 * 4, 1e-6), DoubleNear(0.9 * 0.999, 1e-6)));
}

TEST(MxnetSymbol, NamesWhatIsWrong) {
  const auto with = [](const char* from, const char* to) {
    return Import(absl::StrReplaceAll(kOldSymbol, {{from, to}}));
  };
  EXPECT_THAT(with("(1,2)", "(1,two)"),
              IsRefusedWith("node pool (Pooling): its kernel, \"(1,two)\", is no tuple"));
  EXPECT_THAT(with("\"avg\"", "\"lp\""), IsRefusedWith("Pooling of type \"lp\" (node pool)"));
  EXPECT_THAT(with("[[4, 0]]", "[[5, 0]]"),
              IsRefusedWith("reads a node that does not come before it"));
  EXPECT_THAT(with("bn_beta", "bn_shift"), IsRefusedWith("1 missing: bn_shift; 1 extra: bn_beta"));
  EXPECT_THAT(with("\"heads\"", "\"tails\""), IsRefusedWith("no MXNet symbol"));
  EXPECT_THAT(Import(std::string(kOldSymbol, 200)), IsRefusedWith("its JSON is damaged"));
}

TEST(MxnetSymbol, FindsTheLatestEpochBesideIt) {
  const ScratchFolder folder;
  for (const char* name :
       {"net-0009.params", "net-0010.params", "net-big-0099.params", "net-0011.states"})
    folder.Write(name, "x");
  EXPECT_EQ(FindMxnetWeights(folder / "net-symbol.json", Files()), folder / "net-0010.params");
  EXPECT_EQ(FindMxnetWeights(folder / "other-symbol.json", Files()), std::nullopt);
}

}  // namespace
}  // namespace zooparity
