// ONNX's own test cases, each a model of one operator with its inputs and outputs. They come from
// ONNX's Python package, and from ../shared where that is present.

#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <regex>

#include "absl/strings/match.h"
#include "core/base/status_macros.h"
#include "models/formats/import.h"
#include "models/formats/onnx/operators.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

namespace fs = std::filesystem;

struct Excuse {
  const char* names;
  const char* reason;
  // Otherwise only a refusal is excused.
  bool may_differ = false;
};

// For the cases of supported operators that do not pass.
constexpr std::array<Excuse, 12> kOutOfScope = {{
    {"BFLOAT16", "they store bf16 as integers", true},
    {"^test_training_dropout", "the mask is NumPy's", true},
    {"downsample_scales_(linear|cubic)_align_corners",
     "they divide by a fractional length, where the specification and PyTorch take the output's",
     true},
    {"^test_attention_(3d|4d_gqa)",
     "release 1.18 splits and shares heads otherwise than the later ones", true},
    {"u?int(4|8|16|32|64)|FLOAT8|FLOAT4|INT4|STRING|_string|_bool|^test_(constant|edge|reflect|"
     "wrap)_pad$|^"
     "test_identity_(opt|sequence)|^test_(and|or|xor|not)_?(bcast)?[3-5]",
     "their data are no tensors of fp16, fp32 or fp64"},
    {"^test_attention.*qk_matmul_softcap", "ONNX and the frameworks differ on a capped mask"},
    {"^test_(sce|momentum|nesterov_momentum)", "a run has its own loss and optimiser"},
    {"^test_(constant|constantofshape|shape|size|range)(_|$)", "no output depends on an input"},
    {"^test_(mod|floor|ceil|reduce_prod|scatternd|gathernd)(_|$)",
     "supported on constants, or in the forms that networks have"},
    {"^test_is(nan|inf)", "an input holds NaN or infinity, and so there is no verdict", true},
    {"empty|zero_size|^test_tri[ul]_zero|out_of_bounds|allowzero", "empty tensors"},
    {"tf_crop_and_resize", "a region of interest"},
}};

template <typename Message>
Message ReadMessage(const fs::path& path) {
  Message message;
  std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(message.ParseFromIstream(&file)) << path;
  return message;
}

absl::StatusOr<Array> ReadTensor(const fs::path& folder, const std::string& kind, int index) {
  onnx::TensorProto tensor;
  std::ifstream file(folder / "test_data_set_0" / absl::StrCat(kind, "_", index, ".pb"),
                     std::ios::binary);
  if (!tensor.ParseFromIstream(&file)) return absl::InvalidArgumentError("no tensor");
  Allowance allowance;
  const Files files;
  return OnnxTensors(folder, files).Read(tensor, allowance);
}

// With the tolerance of ONNX's own runner.
absl::Status Compare(const v1::Output& output, const Array& expected) {
  if (Shape(output.shape().begin(), output.shape().end()) != expected.shape)
    return absl::DataLossError("another shape");
  for (int i = 0; i < output.values_size(); ++i) {
    if (std::abs(output.values(i) - expected[i]) <= 1e-7 + 1e-3 * std::abs(expected[i])) continue;
    return absl::DataLossError(absl::StrCat("side ", output.side(), " has ", output.values(i),
                                            " for ", expected[i], " at ", i));
  }
  return absl::OkStatus();
}

// Runs it in both modes, so that its gradient is audited too.
absl::Status RunCase(const fs::path& folder, const onnx::GraphProto& graph,
                     const std::string& side) {
  ImportOptions options;
  for (int i = 0; i < graph.input_size(); ++i) {
    ASSIGN_OR_RETURN(options.inputs[graph.input(i).name()], ReadTensor(folder, "input", i));
  }
  ASSIGN_OR_RETURN(const File file, File::Open(folder / "model.onnx"));
  ASSIGN_OR_RETURN(const ImportedModel model, ImportModel(file, Files(), options));
  const bool is_training = absl::StrContains(folder.filename().string(), "training");
  for (const v1::Mode mode : {v1::MODE_INFERENCE, v1::MODE_TRAINING}) {
    v1::Comparison request = TestRequest({"reference", side});
    request.set_mode(mode);
    request.set_steps(1);
    request.set_keep_outputs(is_training == (mode == v1::MODE_TRAINING));
    ASSIGN_OR_RETURN(const v1::Report report, RunGraph(model.graph, request));
    // Whatever the case, a finding is a false alarm.
    EXPECT_THAT(report.findings(), testing::IsEmpty())
        << folder << report.findings(0).DebugString();
    if (report.verdict() != v1::VERDICT_PASS ||
        (request.keep_outputs() && report.outputs().empty()))
      return absl::DataLossError(report.reason());
    for (const v1::Output& output : report.outputs()) {
      const auto index =
          std::ranges::find(graph.output(), output.name(), &onnx::ValueInfoProto::name) -
          graph.output().begin();
      ASSIGN_OR_RETURN(const Array expected, ReadTensor(folder, "output", static_cast<int>(index)));
      RETURN_IF_ERROR(Compare(output, expected));
    }
  }
  return absl::OkStatus();
}

class OnnxCases : public testing::TestWithParam<const char*> {
 protected:
  static void RunAll(const fs::path& root, bool only_known_operators, int least) {
    if (!fs::is_directory(root)) GTEST_SKIP() << root << " is absent";
    if (const absl::Status status = CheckCanRun(GetParam()); !status.ok()) GTEST_SKIP() << status;
    int passed = 0;
    std::map<std::string, int> excused;
    for (const fs::path& folder : fs::directory_iterator(root)) {
      const std::string name = folder.filename();
      const auto model = ReadMessage<onnx::ModelProto>(folder / "model.onnx");
      if (only_known_operators && (absl::StrContains(name, "_expanded") ||
                                   !std::ranges::all_of(model.graph().node(), FindOnnxOperator)))
        continue;
      const absl::Status status = RunCase(folder, model.graph(), GetParam());
      passed += status.ok() ? 1 : 0;
      if (status.ok()) continue;
      const auto excuse = std::ranges::find_if(kOutOfScope, [&](const Excuse& entry) {
        return (entry.may_differ || absl::IsInvalidArgument(status)) &&
               std::regex_search(name, std::regex(entry.names));
      });
      if (excuse == kOutOfScope.end()) {
        ADD_FAILURE() << name << ": " << status;
      } else {
        ++excused[excuse->reason];
      }
    }
    std::cout << passed << " cases pass\n";
    for (const auto& [reason, count] : excused)
      std::cout << count << " are out of scope: " << reason << "\n";
    EXPECT_GE(passed, least);
  }

  static fs::path Folder(const char* variable, const char* otherwise) {
    return std::getenv(variable) == nullptr ? otherwise : std::getenv(variable);
  }
};

TEST_P(OnnxCases, OfThePackage) {
  RunAll(Folder("ZOOPARITY_ONNX_CASES", ".deps/onnx_cases"), /*only_known_operators=*/true, 561);
}

TEST_P(OnnxCases, OfTheSharedFolder) {
  RunAll(Folder("ZOOPARITY_SHARED", "../shared") / "data/public/onnx_node",
         /*only_known_operators=*/false, 97);
}

INSTANTIATE_TEST_SUITE_P(Cpu, OnnxCases, testing::Values("onednn", "onednn:fuse=on"));
INSTANTIATE_TEST_SUITE_P(Gpu, OnnxCases, testing::Values("cudnn"));

}  // namespace
}  // namespace zooparity
