#include "core/recording/trace_file.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/base/checksum.h"
#include "core/base/json.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/recording/trace_step.h"

namespace zooparity {
namespace {

constexpr absl::string_view kMagic = "\x89ZPT\r\n\x1a\n";
constexpr absl::string_view kData = "DATA", kRun = "RUN ", kStep = "STEP", kSummary = "SUMM";

constexpr int64_t kLargestFile = int64_t{256} << 30;
constexpr int64_t kLongestJson = 64 << 20;
constexpr size_t kMostRecords = 4'000'000;

struct Head {
  std::array<char, 4> kind;
  uint32_t checksum;
  uint64_t length;
};
// The preamble is as long, and each record is padded to a multiple of it.
constexpr int64_t kHeadBytes = sizeof(Head);

int64_t Padded(int64_t length) { return (length + kHeadBytes - 1) / kHeadBytes * kHeadBytes; }

uint32_t ChecksumOf(absl::string_view text) { return Checksum(std::as_bytes(std::span(text))); }

template <typename Plain>
absl::string_view BytesOf(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

absl::Status Damaged(int64_t position) {
  return Refusal("it is damaged, in the record at byte ", position - kHeadBytes);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Trace>> Trace::Open(File file) {
  std::shared_ptr<Trace> trace(new Trace(std::move(file)));
  RETURN_IF_ERROR(At(trace->file_.name(), trace->ReadPreamble()));
  RETURN_IF_ERROR(At(trace->file_.name(), trace->ReadRecords()));
  for (v1::Finding& fault : *trace->summary_.mutable_faults())
    RETURN_IF_ERROR(At(trace->file_.name(), CheckFinding(fault)));
  return trace;
}

absl::Status Trace::ReadPreamble() const {
  ASSIGN_OR_RETURN(const std::string preamble, file_.Read(0, kHeadBytes));
  uint64_t version = 0;
  if (preamble.size() == kHeadBytes)
    std::memcpy(&version, &preamble[kMagic.size()], sizeof version);
  if (preamble.starts_with("\x89ZPR"))
    return Refusal("it is a reproducer, which `zooparity replay` takes");
  if (preamble.substr(0, kMagic.size()) != kMagic || version == 0)
    return Refusal("it is not a trace");
  if (version > kTraceFormatVersion)
    return Refusal("it has format ", version, ", which only a later release of zooparity reads");
  return file_.size() <= kLargestFile ? absl::OkStatus()
                                      : Refusal("it is over the limit of 256 GiB for a trace");
}

absl::Status Trace::ReadRecords() {
  for (int64_t next = kHeadBytes, count = 0; std::cmp_less(count, kMostRecords); ++count) {
    ASSIGN_OR_RETURN(const std::string bytes, file_.Read(next, kHeadBytes));
    Head head{};
    std::memcpy(&head, bytes.data(), bytes.size());
    const Record record{next + kHeadBytes, static_cast<int64_t>(head.length), head.checksum};
    if (record.position > file_.size() ||
        std::cmp_greater(head.length, file_.size() - record.position))
      return Refusal("it is cut short, or its writer was never closed");
    next = record.position + Padded(record.length);

    const absl::string_view kind(head.kind.data(), head.kind.size());
    if (kind == kData) {
      buffers_[record.position] = record;
    } else if (kind == kRun && record.length == 0) {
      // A writer that died may have begun a run and left no step.
      if (runs_.empty() || !runs_.back().empty()) runs_.emplace_back();
    } else if (kind == kStep && !runs_.empty()) {
      runs_.back().push_back(record);
    } else if (kind == kSummary && next >= file_.size()) {
      if (!runs_.empty() && runs_.back().empty()) runs_.pop_back();
      return ReadJson(record, summary_);
    } else {
      return Damaged(record.position);
    }
  }
  return Refusal("it is over the limit of ", kMostRecords, " records");
}

absl::Status Trace::ReadJson(const Record& record, google::protobuf::Message& message) const {
  if (record.length > kLongestJson) return Refusal("a record is over the limit of 64 MiB of JSON");
  ASSIGN_OR_RETURN(const std::string json, file_.Read(record.position, record.length));
  if (ChecksumOf(json) != record.checksum) return Damaged(record.position);
  // An attribute that was mistyped and passed over would make a right operation look wrong.
  return At("a record is malformed", FromJson(json, message, UnknownFields::kRefuse));
}

absl::StatusOr<Trace::Step> Trace::Load(int run, int step) const {
  const std::string place = absl::StrCat(file_.name(), ": step ", step);
  Step loaded;
  RETURN_IF_ERROR(At(place, ReadJson(runs_.at(run).at(step), loaded.rest)));
  const auto length_of = [&](int64_t buffer) {
    loaded.buffers.insert(buffer);
    return buffers_.contains(buffer) ? buffers_.at(buffer).length : 0;
  };
  absl::StatusOr<Manifest> manifest = TakeManifest(loaded.rest, length_of);
  RETURN_IF_ERROR(At(place, manifest.status()));
  loaded.manifest = *std::move(manifest);
  loaded.manifest.mutable_plan()->set_bytes(file_.size());
  return loaded;
}

absl::Status Trace::DamageAt(int64_t buffer) const { return At(file_.name(), Damaged(buffer)); }

absl::StatusOr<TraceWriter> TraceWriter::Create(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(std::unique_ptr<StagedFile> staged, StagedFile::CreatePrivate(path));
  RETURN_IF_ERROR(staged->file().Append(absl::StrCat(kMagic, BytesOf(kTraceFormatVersion))));
  TraceWriter writer(std::move(staged));
  RETURN_IF_ERROR(writer.Append(kRun, "").status());
  return writer;
}

absl::Status TraceWriter::AddStep(TraceStep step, const Recording* recording) {
  if (recording != nullptr) {
    *step.mutable_program() = recording->program();
    *step.mutable_implementations() = recording->plan().implementations();
  }
  for (TensorId id = 0; id < step.program().tensors_size(); ++id) {
    const std::span<std::byte> bytes = recording->Buffer(id);
    const Layout& layout = recording->plan().buffers(id).layout();
    ASSIGN_OR_RETURN(const int64_t buffer,
                     Append(kData, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
    Placement& placement = *step.add_placements();
    placement.set_buffer(buffer);
    *placement.mutable_strides() = layout.strides();
    *placement.mutable_blocks() = layout.blocks();
  }
  ASSIGN_OR_RETURN(const std::string json, ToJson(step, /*indented=*/false));
  return Append(kStep, json).status();
}

absl::Status TraceWriter::Publish(const TraceSummary& summary) {
  ASSIGN_OR_RETURN(const std::string json, ToJson(summary, /*indented=*/false));
  RETURN_IF_ERROR(Append(kSummary, json).status());
  RETURN_IF_ERROR(staged_->Seal());
  return staged_->Publish();
}

absl::StatusOr<int64_t> TraceWriter::Append(absl::string_view kind, absl::string_view contents) {
  File& file = staged_->file();
  Head head{.checksum = ChecksumOf(contents), .length = contents.size()};
  kind.copy(head.kind.data(), head.kind.size());
  RETURN_IF_ERROR(file.Append(BytesOf(head)));
  const int64_t position = file.size();
  RETURN_IF_ERROR(file.Append(contents));
  RETURN_IF_ERROR(file.Append(std::string(Padded(file.size()) - file.size(), '\0')));
  return position;
}

}  // namespace zooparity
