#include "core/recording/trace_file.h"

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/base/checksum.h"
#include "core/base/json.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formats.h"
#include "core/recording/first_reproducer_format.h"

namespace zooparity {
namespace {

static_assert(std::endian::native == std::endian::little, "the file holds numbers as memory does");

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

absl::StatusOr<std::shared_ptr<const Trace>> Trace::Open(File file, absl::string_view expected) {
  ASSIGN_OR_RETURN(File current, ConvertFirstReproducerFormat(std::move(file)));
  std::shared_ptr<Trace> trace(new Trace(std::move(current)));
  const std::string& name = trace->file_.name();
  RETURN_IF_ERROR(At(name, trace->ReadPreamble(expected)));
  RETURN_IF_ERROR(At(name, trace->ReadRecords()));
  RETURN_IF_ERROR(
      At(name, CheckSummary(trace->summary_, trace->LengthsNoting(trace->summary_buffers_))));
  return trace;
}

absl::Status Trace::ReadPreamble(absl::string_view expected) const {
  ASSIGN_OR_RETURN(const std::string preamble, file_.Read(0, kHeadBytes));
  uint64_t version = 0;
  if (preamble.size() == kHeadBytes)
    std::memcpy(&version, &preamble[kMagic.size()], sizeof version);
  if (preamble.substr(0, kMagic.size()) != kMagic || version == 0)
    return Refusal("it is not a ", expected);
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
  // If a mistyped attribute were ignored, a right operation would look wrong.
  return At("a record is malformed", FromJson(json, message, UnknownFields::kRefuse));
}

BufferLength Trace::LengthsNoting(std::set<int64_t>& used) const {
  return [this, &used](int64_t position) -> std::optional<int64_t> {
    if (!buffers_.contains(position)) return std::nullopt;
    used.insert(position);
    return buffers_.at(position).length;
  };
}

absl::StatusOr<Trace::Step> Trace::Read(int run, int step) const {
  const std::string place = absl::StrCat(file_.name(), ": step ", step);
  Step read;
  RETURN_IF_ERROR(At(place, ReadJson(runs_.at(run).at(step), read.rest)));
  absl::StatusOr<Manifest> manifest = TakeManifest(read.rest, LengthsNoting(read.buffers));
  RETURN_IF_ERROR(At(place, manifest.status()));
  read.manifest = *std::move(manifest);
  read.manifest.mutable_plan()->set_bytes(file_.size());
  return read;
}

absl::StatusOr<Trace::Step> Trace::Load(int run, int step) const {
  ASSIGN_OR_RETURN(Step loaded, Read(run, step));
  RETURN_IF_ERROR(
      At(absl::StrCat(file_.name(), ": step ", step), CheckStep(loaded.manifest, loaded.rest)));
  return loaded;
}

absl::Status DamageIn(absl::string_view file, int64_t buffer) { return At(file, Damaged(buffer)); }

absl::StatusOr<TraceWriter> TraceWriter::Create(Sink sink) {
  TraceWriter writer(std::move(sink));
  RETURN_IF_ERROR(writer.Write(absl::StrCat(kMagic, BytesOf(kTraceFormatVersion))));
  RETURN_IF_ERROR(writer.AddRecord(kRun, "").status());
  return writer;
}

absl::Status TraceWriter::AddStep(TraceStep step, const Manifest& manifest,
                                  std::span<const std::byte> recording) {
  *step.mutable_program() = manifest.program();
  *step.mutable_implementations() = manifest.plan().implementations();
  for (TensorId id = 0; id < step.program().tensors_size(); ++id) {
    const Plan::Buffer& buffer = manifest.plan().buffers(id);
    const std::span<const std::byte> bytes = recording.subspan(
        buffer.offset(), buffer.layout().capacity() * SizeOf(step.program().tensors(id).type()));
    ASSIGN_OR_RETURN(const int64_t position,
                     AddRecord(kData, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
    Placement& placement = *step.add_placements();
    placement.set_buffer(position);
    *placement.mutable_strides() = buffer.layout().strides();
    *placement.mutable_blocks() = buffer.layout().blocks();
  }
  return AddJson(kStep, step);
}

absl::Status TraceWriter::Finish(const TraceSummary& summary) { return AddJson(kSummary, summary); }

absl::StatusOr<int64_t> TraceWriter::AddRecord(absl::string_view kind, absl::string_view contents) {
  Head head{.checksum = ChecksumOf(contents), .length = contents.size()};
  kind.copy(head.kind.data(), head.kind.size());
  RETURN_IF_ERROR(Write(BytesOf(head)));
  const int64_t position = size_;
  RETURN_IF_ERROR(Write(contents));
  RETURN_IF_ERROR(Write(std::string(Padded(size_) - size_, '\0')));
  return position;
}

absl::Status TraceWriter::AddJson(absl::string_view kind,
                                  const google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(const std::string json, ToJson(message, /*indented=*/false));
  return AddRecord(kind, json).status();
}

absl::Status TraceWriter::Write(absl::string_view bytes) {
  size_ += std::ssize(bytes);
  return sink_(bytes);
}

}  // namespace zooparity
