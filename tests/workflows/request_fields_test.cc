// What each field of a request must satisfy, so that declaring it in report.proto is enough.

#include <gmock/gmock.h>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"
#include "server/reports/common/repeat_command.h"
#include "server/workflows/suite/suite.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

// A valid value that is not the default.
std::string ExampleOf(const RequestField& field) {
  const v1::Setting& setting = field.setting();
  if (field.Placeholder().empty()) return "true";
  if (field.descriptor().is_map()) return "logits=1";
  if (!setting.choices().empty()) return *setting.choices().rbegin();
  if (field.descriptor().enum_type() != nullptr) {
    v1::Comparison last;
    const auto& type = *field.descriptor().enum_type();
    v1::Comparison::GetReflection()->SetEnum(&last, &field.descriptor(),
                                             type.value(type.value_count() - 1));
    return field.Texts(last).at(0);
  }
  if (setting.is_path()) return "/file.onnx";
  return !setting.has_max() || setting.max() > 1 ? "7" : "0.5";
}

std::vector<RequestField> Flags() {
  std::vector<RequestField> fields = RequestFields();
  std::erase_if(fields, [](const RequestField& field) { return field.setting().flag().empty(); });
  return fields;
}

TEST(RequestFields, AreDeclaredInFull) {
  ASSERT_GE(Flags().size(), 40);
  v1::Comparison named;
  named.set_model("resnet18_v1");
  const v1::Comparison full = WithDefaults(named);
  EXPECT_EQ(CheckRanges(full), absl::OkStatus());
  for (const RequestField& field : Flags()) {
    SCOPED_TRACE(field.Label());
    const v1::Setting& setting = field.setting();
    EXPECT_EQ(&FindFlag(setting.flag())->descriptor(), &field.descriptor());
    EXPECT_NE(setting.help(), "");
    EXPECT_EQ(setting.has_min(), setting.has_max());
    if (setting.default_value().empty()) continue;
    // As they read back, or the repeat command would not know them for defaults.
    EXPECT_THAT(field.Texts(full), ElementsAreArray(setting.default_value()));
  }
}

TEST(RequestFields, EachFlagHasItsPlaceInTheRepeatCommand) {
  for (const RequestField& field : Flags()) {
    SCOPED_TRACE(field.Label());
    v1::Comparison request;
    request.set_model("resnet18_v1");
    const std::string value = ExampleOf(field);
    ASSERT_EQ(field.Parse({value}, request), absl::OkStatus());
    EXPECT_THAT(field.Texts(request), ElementsAre(value));
    const std::string words = field.Label() + (field.Placeholder().empty() ? "" : " " + value);
    EXPECT_EQ(absl::StrContains(RepeatCommand(WithDefaults(request), "") + " ", words + " "),
              !field.setting().omit_from_repeat() && !field.setting().writes_files());
  }
}

TEST(RequestFields, EachFlagIsAKeyOfASuite) {
  const ScratchFolder folder;
  for (const RequestField& field : Flags()) {
    const std::string& key = field.setting().flag();
    // A suite has lists of its own for these three.
    if (key == "model" || key == "backend" || key == "seeds") continue;
    const std::string yaml = absl::StrCat("models: [resnet18_v1]\n", key, ": ", ExampleOf(field));
    const absl::StatusOr<v1::Suite> suite = ReadSuite(folder.Write("suite.yaml", yaml));
    ASSERT_EQ(suite.ok(), !field.setting().writes_files()) << key << ": " << suite.status();
    if (!suite.ok()) continue;
    EXPECT_THAT(field.Texts(suite->cases(0)), ElementsAre(ExampleOf(field)));
  }
}

TEST(RequestFields, EachRangeIsCheckedAtBothEnds) {
  for (const RequestField& field : Flags()) {
    if (!field.setting().has_min()) continue;
    const auto check = [&](double value) {
      v1::Comparison request;
      request.set_model("resnet18_v1");
      EXPECT_EQ(field.Parse({absl::StrFormat("%.17g", value)}, request), absl::OkStatus());
      return CheckRanges(WithDefaults(request));
    };
    const double least = field.setting().min(), most = field.setting().max();
    for (const double inside : {least, most}) EXPECT_EQ(check(inside), absl::OkStatus());
    for (const double outside : {least - 1, 2 * most})
      EXPECT_THAT(check(outside).ToString(), HasSubstr(field.Label() + " must be from"));
  }
}

TEST(RequestFields, RefuseAnUnknownWordAndAListThatIsTooLong) {
  const auto refusal = [](const std::function<void(v1::Comparison&)>& spoil) {
    v1::Comparison request;
    request.set_model("resnet18_v1");
    spoil(request);
    return std::string(CheckRanges(WithDefaults(request)).message());
  };
  EXPECT_THAT(refusal([](auto& r) { r.set_judge("tpu"); }), HasSubstr("must be auto, cpu or gpu"));
  EXPECT_THAT(refusal([](auto& r) { r.set_mode(static_cast<v1::Mode>(9)); }),
              HasSubstr("--mode must be training or inference"));
  EXPECT_EQ(refusal([](auto& r) { r.set_resize("2.5"); }),
            "--resize must be from 1 to 8192, none or box, not \"2.5\"");
  EXPECT_EQ(refusal([](auto& r) {
              for (int i = 0; i < 33; ++i) (*r.mutable_labels())[absl::StrCat(i)] = "x";
            }),
            "the number of labels must be from 0 to 32, not 33");
}

TEST(RequestFields, ALaterEntryOfAMapReplacesAnEarlierOne) {
  v1::Comparison request;
  const RequestField& budget = *FindFlag("budget");
  ASSERT_EQ(budget.Parse({"logits=1", "forward=2", "logits=3"}, request), absl::OkStatus());
  EXPECT_THAT(budget.Texts(request), ElementsAre("forward=2", "logits=3"));
}

TEST(RequestFields, AReproducerGetsNoDefaultOfAModelAndRefusesEach) {
  v1::Comparison replay;
  replay.set_recording("a.zpr");
  EXPECT_THAT(WithDefaults(replay).backends(), testing::IsEmpty());
  EXPECT_EQ(CheckRanges(WithDefaults(replay)), absl::OkStatus());
  for (const RequestField& field : FieldsWith(&v1::Setting::needs_model)) {
    v1::Comparison request = replay;
    ASSERT_EQ(field.Parse({ExampleOf(field)}, request), absl::OkStatus());
    EXPECT_THAT(CheckRanges(WithDefaults(request)).ToString(), HasSubstr("it takes no model"));
  }
}

}  // namespace
}  // namespace zooparity
