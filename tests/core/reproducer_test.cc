#include "core/recording/reproducer.h"

#include <gmock/gmock.h>
#include <xxhash.h>

#include <cstring>
#include <functional>

#include "core/base/status_macros.h"
#include "core/program/sizes.h"
#include "core/recording/trace_file.h"
#include "judge/findings/cut_out.h"
#include "tests/support/graph_runs.h"
#include "tests/support/reference_run.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

absl::StatusOr<File> FileOf(const std::string& bytes) {
  ASSIGN_OR_RETURN(File file, File::CreateInMemory("a.zpr"));
  RETURN_IF_ERROR(file.Append(bytes));
  return file;
}

absl::StatusOr<StoredRecording> Decoded(const std::string& bytes) {
  return DecodeReproducer(FileOf(bytes).value());
}

std::vector<Values> ValuesOf(const Recording& recording) {
  std::vector<Values> values(recording.program().tensors_size());
  for (TensorId id = 0; id < std::ssize(values); ++id) values[id] = recording.View(id).Read();
  return values;
}

class ReproducerFile : public testing::Test {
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
    header.mutable_finding()->set_kind(v1::FINDING_KIND_WRONG);
    return EncodeReproducer(header, excerpt_.bytes()).value();
  }

  std::unique_ptr<ReferenceRun> run_;
  wire::Excerpt excerpt_;
};

TEST_F(ReproducerFile, HoldsTheRecordedValues) {
  ASSERT_OK_AND_ASSIGN(const StoredRecording stored, Decoded(Encoded()));
  const Program& program = stored.recording.program();
  ASSERT_EQ(program.operations_size(), 2);
  EXPECT_TRUE(program.operations(1).has_forward());
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    EXPECT_EQ(stored.recording.View(id).Read(), run_->View(KeyOf(program.tensors(id))).Read());
  }
}

TEST_F(ReproducerFile, IsATraceOfOneStep) {
  ASSERT_OK_AND_ASSIGN(const auto trace, Trace::Open(FileOf(Encoded()).value()));
  ASSERT_EQ(std::pair(trace->runs(), trace->steps(0)), std::pair(1, 1));
  ASSERT_OK_AND_ASSIGN(const Trace::Step step, trace->Load(0, 0));
  EXPECT_EQ(step.manifest.program().operations(1).opcode(), BATCH_NORM_BACKWARD);
}

// Only the zeros between records have no checksum.
TEST_F(ReproducerFile, NoChangedOrMissingByteChangesWhatIsRead) {
  const std::string file = Encoded();
  ASSERT_OK_AND_ASSIGN(const StoredRecording whole, Decoded(file));
  const size_t end = file.find_last_not_of('\0') + 1;
  for (size_t at = 0; at < end; at += at < 64 ? 1 : 97) {
    EXPECT_FALSE(Decoded(file.substr(0, at)).ok()) << at;
    std::string changed = file;
    changed[at] ^= 1;
    const absl::StatusOr<StoredRecording> read = Decoded(changed);
    if (!read.ok()) continue;
    EXPECT_EQ(file[at], '\0') << at;
    EXPECT_EQ(ValuesOf(read->recording), ValuesOf(whole.recording)) << at;
  }
}

TEST_F(ReproducerFile, TellsALaterFormatFromDamage) {
  std::string file = Encoded();
  file[8] = 2;
  EXPECT_THAT(Decoded(file), IsRefusedWith("format 2, which only a later release"));
}

TEST_F(ReproducerFile, RefusesAHeaderThatWouldLeadOutsideIt) {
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
      [&](Manifest& m) { buffer(m)->mutable_layout()->set_capacity(1); },
      [&](Manifest& m) { buffer(m)->mutable_layout()->set_strides(0, 0); },
      [&](Manifest& m) { buffer(m)->mutable_layout()->set_strides(0, int64_t{1} << 62); },
      [&](Manifest& m) { buffer(m)->mutable_layout()->add_blocks(); },
      [](Manifest& m) { m.mutable_program()->clear_operations(); }};
  for (size_t i = 0; i < changes.size(); ++i)
    EXPECT_THAT(Decoded(Encoded(changes[i])), IsRefusedWith("a.zpr: ")) << i;
}

std::string FirstFormat() {
  const File file = File::Open("tests/end_to_end/data/strided_1x1_format1.zpr").value();
  return file.Read(0, file.size()).value();
}

TEST(FirstReproducerFormat, RefusesAnyChangedOrMissingByte) {
  const std::string file = FirstFormat();
  ASSERT_OK(Decoded(file).status());
  for (size_t at = 0; at < file.size(); at += at < 64 ? 1 : 997) {
    std::string changed = file;
    changed[at] ^= 1;
    EXPECT_FALSE(Decoded(changed).ok()) << at;
    EXPECT_FALSE(Decoded(file.substr(0, at)).ok()) << at;
  }
}

TEST(FirstReproducerFormat, RefusesBuffersThatLieOutsideIt) {
  constexpr size_t kLengthAt = 12, kChecksumAt = 16, kHeaderAt = 24;
  const auto with_plan_changed = [file = FirstFormat()](const std::function<void(Plan&)>& change) {
    uint32_t length = 0;
    std::memcpy(&length, &file[kLengthAt], sizeof length);
    RecordingHeader header;
    EXPECT_TRUE(header.ParseFromString(file.substr(kHeaderAt, length)));
    change(*header.mutable_manifest()->mutable_plan());
    std::string changed = file;
    changed.replace(kHeaderAt, length, header.SerializeAsString());
    length = header.ByteSizeLong();
    const uint64_t checksum = XXH3_64bits(&changed[kHeaderAt], changed.size() - kHeaderAt);
    std::memcpy(&changed[kLengthAt], &length, sizeof length);
    std::memcpy(&changed[kChecksumAt], &checksum, sizeof checksum);
    return Decoded(changed);
  };
  ASSERT_OK(with_plan_changed([](Plan& /*unchanged*/) {}).status());
  const std::vector<std::function<void(Plan&)>> changes = {
      [](Plan& plan) { plan.mutable_buffers(0)->set_offset(int64_t{1} << 40); },
      [](Plan& plan) { plan.mutable_buffers(0)->set_offset(-8); },
      [](Plan& plan) { plan.mutable_buffers(0)->mutable_layout()->set_capacity(int64_t{1} << 62); },
      [](Plan& plan) { plan.mutable_buffers()->RemoveLast(); }};
  for (size_t i = 0; i < changes.size(); ++i)
    EXPECT_THAT(with_plan_changed(changes[i]), IsRefusedWith("do not fit in it")) << i;
}

TEST_F(ReproducerFile, IsCutOnlyToAShapeThatItsOperationHas) {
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
