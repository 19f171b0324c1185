#include "core/recording/recording_file.h"

#include <gmock/gmock.h>

#include <functional>

#include "core/program/sizes.h"
#include "judge/findings/cut_out.h"
#include "tests/support/graph_runs.h"
#include "tests/support/reference_run.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::HasSubstr;

class RecordingFile : public testing::Test {
 protected:
  // Batch norm's gradient, which brings its forward operation along.
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(Job job,
                         TestJob(GraphOfEveryKind(), TestRequest({"reference", "reference"})));
    ASSERT_OK_AND_ASSIGN(run_, ReferenceRun::Start(std::move(job)));
    ASSERT_OK(run_->Step(0));
    const Recording& whole = run_->recording();
    const auto& operations = whole.program().operations();
    const auto index =
        std::ranges::find(operations, BATCH_NORM_BACKWARD, &Operation::opcode) - operations.begin();
    ASSERT_OK_AND_ASSIGN(excerpt_, CutOut(whole, static_cast<int>(index), whole, 1 << 20));
  }

  std::string Encoded(const std::function<void(Manifest&)>& change = [](Manifest& /*unchanged*/) {
  }) const {
    RecordingHeader header;
    change(*header.mutable_manifest() = excerpt_.manifest());
    return EncodeRecording(header, excerpt_.bytes());
  }
  static std::string Complaint(const std::string& file) {
    return DecodeRecording(file).status().ToString();
  }

  std::unique_ptr<ReferenceRun> run_;
  wire::Excerpt excerpt_;
};

TEST_F(RecordingFile, HoldsTheRecordedValues) {
  ASSERT_OK_AND_ASSIGN(const StoredRecording stored, DecodeRecording(Encoded()));
  const Program& program = stored.recording.program();
  ASSERT_EQ(program.operations_size(), 2);
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    EXPECT_EQ(stored.recording.View(id).Read(), run_->View(KeyOf(program.tensors(id))).Read());
  }
}

TEST_F(RecordingFile, RefusesAnyChangedOrMissingByte) {
  const std::string file = Encoded();
  for (size_t at = 0; at < file.size(); at += at < 64 ? 1 : 997) {
    std::string changed = file;
    changed[at] ^= 1;
    EXPECT_FALSE(DecodeRecording(changed).ok()) << at;
    EXPECT_FALSE(DecodeRecording(file.substr(0, at)).ok()) << at;
  }
}

TEST_F(RecordingFile, TellsALaterFormatFromDamage) {
  std::string file = Encoded();
  file[8] = 2;
  EXPECT_THAT(Complaint(file), HasSubstr("format 2, which only a later release"));
}

TEST_F(RecordingFile, RefusesAHeaderThatWouldLeadOutsideIt) {
  const auto operation = [](Manifest& m) { return m.mutable_program()->mutable_operations(1); };
  const auto tensor = [](Manifest& m) { return m.mutable_program()->mutable_tensors(0); };
  const auto buffer = [](Manifest& m) { return m.mutable_plan()->mutable_buffers(0); };
  const std::vector<std::function<void(Manifest&)>> changes = {
      [&](Manifest& m) { operation(m)->set_inputs(0, 99); },
      [&](Manifest& m) { operation(m)->mutable_outputs()->RemoveLast(); },
      [&](Manifest& m) { operation(m)->set_forward(7); },
      [&](Manifest& m) { operation(m)->set_opcode(OPCODE_UNSPECIFIED); },
      [&](Manifest& m) { operation(m)->mutable_attributes()->mutable_window()->mutable_width(); },
      [&](Manifest& m) { tensor(m)->set_shape(1, 4); },
      [&](Manifest& m) { tensor(m)->set_shape(0, -3); },
      [&](Manifest& m) { tensor(m)->add_shape(1); },
      [&](Manifest& m) { tensor(m)->set_origin(ORIGIN_COMPUTED); },
      [&](Manifest& m) { buffer(m)->set_offset(int64_t{1} << 40); },
      [&](Manifest& m) { buffer(m)->mutable_layout()->set_strides(0, int64_t{1} << 62); },
      [&](Manifest& m) { buffer(m)->mutable_layout()->add_blocks(); },
      [](Manifest& m) { m.mutable_plan()->mutable_buffers()->RemoveLast(); },
      [](Manifest& m) { m.mutable_program()->clear_operations(); }};
  for (size_t i = 0; i < changes.size(); ++i)
    EXPECT_THAT(Complaint(Encoded(changes[i])), HasSubstr("DATA_LOSS")) << i;
}

TEST_F(RecordingFile, IsCutOnlyToAShapeThatItsOperationHas) {
  const Program& program = excerpt_.manifest().program();
  v1::Sizes sizes;
  sizes.set_channels(2);
  sizes.set_width(1);
  ASSERT_OK_AND_ASSIGN(const Program cut, CutTo(sizes, program));
  EXPECT_EQ(ShapeName(ShapeOf(cut.tensors(0))), "3x2x9x1");
  EXPECT_EQ(ShapeName(ShapeOf(cut.tensors(1))), "2");
  sizes.set_batch(4);
  EXPECT_THAT(CutTo(sizes, program), IsRefusedWith("larger than what was recorded"));
  sizes.set_batch(1);
  sizes.set_height(1);
  EXPECT_THAT(CutTo(sizes, program), IsRefusedWith("a single value"));
}

}  // namespace
}  // namespace zooparity
