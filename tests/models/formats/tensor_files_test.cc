#include "models/formats/tensors/tensor_files.h"

#include <zip.h>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/zoo_weights.h"
#include "models/zoo/weight_names.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;

template <typename... Numbers>
std::string Bytes(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

absl::StatusOr<Arrays> Read(const std::string& bytes) {
  const ScratchFolder folder;
  ASSIGN_OR_RETURN(const File file, File::Open(folder.Write("weights", bytes)));
  Allowance allowance;
  return ReadTensorFile(file, allowance);
}

std::string Safetensors(const std::string& entry, const std::string& data) {
  const std::string header =
      absl::StrCat(R"({"__metadata__": {"format": "pt"}, "w": )", entry, "}  ");
  return Bytes(header.size()) + header + data;
}

TEST(Safetensors, WidensNarrowTypes) {
  const auto numbers = [](const char* type, const std::string& data) {
    return Read(Safetensors(
                    absl::StrCat(R"({"dtype": ")", type, R"(", "shape": [2], "data_offsets": [0, )",
                                 data.size(), "]}"),
                    data))
        .value()
        .at("w")
        .Numbers();
  };
  EXPECT_THAT(numbers("F16", Bytes<uint16_t, uint16_t>(0xC100, 1)), ElementsAre(-2.5, 0x1p-24));
  EXPECT_THAT(numbers("BF16", Bytes<uint16_t, uint16_t>(0xC020, 0x3F80)), ElementsAre(-2.5, 1));
  EXPECT_THAT(numbers("F64", Bytes(0.5, 3.0)), ElementsAre(0.5, 3));
  EXPECT_THAT(numbers("I8", "\xff\x07"), ElementsAre(-1, 7));
}

TEST(Safetensors, NamesWhatIsWrong) {
  const auto read = [](const char* shape, const char* offsets) {
    return Read(Safetensors(
        absl::StrCat(R"({"dtype": "F32", "shape": )", shape, R"(, "data_offsets": )", offsets, "}"),
        Bytes(1.0F, 2.0F)));
  };
  EXPECT_THAT(read("[3]", "[0, 12]"), IsRefusedWith("tensor \"w\": the file is truncated"));
  EXPECT_THAT(read("[1]", "[0, 8]"), IsRefusedWith("has 8 bytes where its shape, 1, needs 4"));
  EXPECT_THAT(read("[2]", "[8, 0]"), IsRefusedWith("offsets are damaged"));
  EXPECT_THAT(read("[4294967296, 4294967296, 0]", "[0, 0]"), IsRefusedWith("over the limit"));
  EXPECT_THAT(read("\"2\"", "[0, 8]"), IsRefusedWith("not as the format has it"));
  EXPECT_THAT(Read(Safetensors(std::string(100, '['), "")), IsRefusedWith("nested deeper"));
}

std::string Params(const std::string& header, int type, const std::string& data) {
  return Bytes(0x112L, 0L, 1L) + header + Bytes(1, 0, type) + data + Bytes(1L, 5L) + "arg:w";
}

TEST(MxnetParams, ReadsEachVersion) {
  for (const std::string& header :
       {Bytes(2, 1, 2), Bytes(0xF993FAC8, 2, 1L, 2L), Bytes(0xF993FAC9, 0, 2, 1L, 2L),
        Bytes(0xF993FACA, 0, 2, 1L, 2L)}) {
    const std::string file = Params(header, 0, Bytes(1.5F, -2.0F));
    ASSERT_OK_AND_ASSIGN(const Arrays arrays, Read(file));
    EXPECT_THAT(arrays.at("w").shape, ElementsAre(1, 2));
    EXPECT_THAT(arrays.at("w").Numbers(), ElementsAre(1.5, -2));
    for (size_t length = 2; length < file.size(); ++length)
      EXPECT_THAT(Read(file.substr(0, length)), IsRefusedWith("truncated"));
  }
  EXPECT_THAT(Read(Params(Bytes(0xF993FACA, 0, 0), 1, Bytes(7.0))).value().at("w").Numbers(),
              ElementsAre(7));
  EXPECT_THAT(Read(Params(Bytes(0xF993FAC9, 1), 0, "")), IsRefusedWith("sparse"));
}

std::string Zip(const std::string& name, const std::string& contents) {
  const ScratchFolder folder;
  zip_t* const zip = zip_open((folder / "file.zip").c_str(), ZIP_CREATE, nullptr);
  zip_file_add(zip, name.c_str(), zip_source_buffer(zip, contents.data(), contents.size(), 0), 0);
  zip_close(zip);
  const File file = File::Open(folder / "file.zip").value();
  return file.Read(0, file.size()).value();
}

TEST(Npz, ReadsBothOrders) {
  const auto read = [](const char* by_columns) {
    const std::string header =
        absl::StrCat("{'descr': '<f4', 'fortran_order': ", by_columns, ", 'shape': (2, 3), }\n");
    const std::string npy = "\x93NUMPY" + Bytes<uint16_t, uint16_t>(1, header.size()) + header +
                            Bytes(1.F, 2.F, 3.F, 4.F, 5.F, 6.F);
    return Read(Zip("aux:w.npy", npy)).value().at("w").Numbers();
  };
  EXPECT_THAT(read("False"), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(read("True"), ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_THAT(Read(Zip("archive/data.pkl", "x")), IsRefusedWith("PyTorch's pickle"));
}

// tests/frameworks checks every name against the frameworks. These are a few of each scheme's.
TEST(ZooWeights, HaveTheFrameworksNames) {
  const std::vector<std::tuple<const char*, const char*, std::vector<std::string>>> cases = {
      {"resnet18_v1",
       "stage2.block1.projection_bn",
       {"stage2_batchnorm2_gamma", "features.5.0.downsample.1.gamma",
        "layer2.0.downsample.1.weight"}},
      {"resnet50_v2", "stage1.block2.conv3", {"stage1_conv6_weight", "features.5.1.conv3.weight"}},
      {"densenet121",
       "stage2.layer10.bn2",
       {"stage2_batchnorm19_gamma", "features.6.9.1.3.gamma",
        "features.denseblock2.denselayer10.norm2.weight"}},
      {"vgg11_bn", "head.hidden2", {"dense1_weight", "features.31.weight", "classifier.3.weight"}},
      {"squeezenet1.0",
       "fire4.expand3x3",
       {"conv12_weight", "features.7.1.1.0.weight", "features.7.expand3x3.weight"}},
      {"mobilenet_v2",
       "block3.project.conv",
       {"features.3.conv.2.weight", "blocks.1.1.conv_pwl.weight"}}};
  for (const auto& [name, layer, expected] : cases) {
    const ZooModel& model = *FindZooModel(name).value();
    const Graph graph = model.Build({}).value();
    const auto node = static_cast<NodeId>(std::ranges::find(graph.nodes, layer, &Node::name) -
                                          graph.nodes.begin());
    std::vector<std::string> names;
    for (const WeightNames& naming : NamingsOf(model, graph)) names.push_back(naming.at({node, 0}));
    EXPECT_THAT(names, testing::IsSupersetOf(expected));
  }
  EXPECT_EQ(CanonicalWeightName("resnetv10_stage1_conv0_weight"), "stage1_conv0_weight");
  EXPECT_EQ(CanonicalWeightName("module.features.denseblock1.denselayer1.norm.1.bias"),
            "features.denseblock1.denselayer1.norm1.bias");
}

TEST(ZooWeights, SetTheClassesOrAreListedByName) {
  const ZooModel& model = *FindZooModel("squeezenet1.1").value();
  const Graph graph = model.Build({.classes = 7}).value();
  const WeightNames names = NamingsOf(model, graph)[2];
  Arrays arrays;
  for (const auto& [place, name] : names) {
    arrays[name] = Array::Make(graph.nodes[place.first].parameters[place.second].shape, false,
                               [](int64_t i) { return i; });
  }
  ASSERT_OK_AND_ASSIGN(const Graph loaded, BuildWithWeights(model, {}, true, "file", arrays));
  EXPECT_EQ(loaded.classes(), 7);
  EXPECT_EQ(loaded.nodes[1].parameters[0].values->at(5), 5);

  arrays["spare"] = arrays.extract("features.0.bias").mapped();
  EXPECT_THAT(BuildWithWeights(model, {}, false, "file", arrays),
              IsRefusedWith("1 missing: features.0.bias; 2 misshapen: classifier.1.weight "
                            "(7x512x1x1, where the model has 1000x512x1x1), classifier.1.bias (7, "
                            "where the model has 1000); 1 extra: spare"));
}

}  // namespace
}  // namespace zooparity
