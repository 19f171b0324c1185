#ifndef ZOOPARITY_CORE_RECORDING_TRACE_FILE_H_
#define ZOOPARITY_CORE_RECORDING_TRACE_FILE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/file.h"
#include "core/recording/recording.h"
#include "core/recording/trace_checks.h"
#include "zooparity/trace.pb.h"

// The one file format: the steps of a side, or a reproducer. docs/reference/formats.md describes
// it.

namespace zooparity {

inline constexpr uint64_t kTraceFormatVersion = 1;

// Trusts nothing in the file. Whatever is wrong with it is a refusal that names it. Thread-safe.
class Trace {
 public:
  struct Record {
    int64_t position;
    int64_t length;
    uint32_t checksum;
  };

  struct Step {
    // Its offsets count from the start of the file.
    Manifest manifest;
    // Without the parts that went into the manifest.
    TraceStep rest;
    // The positions of the buffers that it uses.
    std::set<int64_t> buffers;
  };

  // Reads the heads of the records, and the summary. `expected` is what the user took the file for.
  static absl::StatusOr<std::shared_ptr<const Trace>> Open(File file,
                                                           absl::string_view expected = "trace");

  const File& file() const { return file_; }
  const TraceSummary& summary() const { return summary_; }
  // The positions of the buffers that the summary's trials use.
  const std::set<int64_t>& summary_buffers() const { return summary_buffers_; }
  int runs() const { return static_cast<int>(runs_.size()); }
  int steps(int run) const { return static_cast<int>(runs_.at(run).size()); }

  // The step as it was written. Its tensors are safe to read.
  absl::StatusOr<Step> Read(int run, int step) const;
  // The step made fit for the judge, who can also audit its operations safely. If the side died in
  // it, it has no program.
  absl::StatusOr<Step> Load(int run, int step) const;
  // Whoever reads a buffer has to test its checksum.
  const Record& buffer(int64_t position) const { return buffers_.at(position); }

 private:
  explicit Trace(File file) : file_(std::move(file)) {}

  absl::Status ReadPreamble(absl::string_view expected) const;
  absl::Status ReadRecords();
  absl::Status ReadJson(const Record& record, google::protobuf::Message& message) const;
  // Gives the lengths of this file's buffers, and adds each that is asked for to `used`.
  BufferLength LengthsNoting(std::set<int64_t>& used) const;

  const File file_;
  TraceSummary summary_;
  std::set<int64_t> summary_buffers_;
  // By position.
  std::map<int64_t, Record> buffers_;
  std::vector<std::vector<Record>> runs_;
};

// The refusal for a buffer whose checksum is wrong.
absl::Status DamageIn(absl::string_view file, int64_t buffer);

// Writes a trace of one run.
class TraceWriter {
 public:
  // Takes the file's bytes in order.
  using Sink = std::function<absl::Status(absl::string_view)>;

  static absl::StatusOr<TraceWriter> Create(Sink sink);

  // `step` gets its program and its tensors from a recording. One in which the side died needs
  // none.
  absl::Status AddStep(TraceStep step, const Manifest& manifest = {},
                       std::span<const std::byte> recording = {});
  absl::Status Finish(const TraceSummary& summary);

 private:
  explicit TraceWriter(Sink sink) : sink_(std::move(sink)) {}

  // Returns the position of the contents.
  absl::StatusOr<int64_t> AddRecord(absl::string_view kind, absl::string_view contents);
  absl::Status AddJson(absl::string_view kind, const google::protobuf::Message& message);
  absl::Status Write(absl::string_view bytes);

  Sink sink_;
  int64_t size_ = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_TRACE_FILE_H_
