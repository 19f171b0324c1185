#ifndef ZOOPARITY_CORE_RECORDING_TRACE_FILE_H_
#define ZOOPARITY_CORE_RECORDING_TRACE_FILE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/staged_file.h"
#include "core/recording/recording.h"
#include "zooparity/trace.pb.h"

// The steps of one side in a file. docs/traces.md gives the format.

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
    // Of a recording that is the whole file.
    Manifest manifest;
    // Without the parts that went into the manifest.
    TraceStep rest;
    // The positions of the buffers that it uses.
    std::set<int64_t> buffers;
  };

  // Reads the heads of the records, and the summary.
  static absl::StatusOr<std::shared_ptr<const Trace>> Open(File file);

  const File& file() const { return file_; }
  const TraceSummary& summary() const { return summary_; }
  int runs() const { return static_cast<int>(runs_.size()); }
  int steps(int run) const { return static_cast<int>(runs_.at(run).size()); }

  absl::StatusOr<Step> Load(int run, int step) const;
  // Whoever reads a buffer has to test its checksum. The second is the refusal if that is wrong.
  const Record& buffer(int64_t position) const { return buffers_.at(position); }
  absl::Status DamageAt(int64_t buffer) const;

 private:
  explicit Trace(File file) : file_(std::move(file)) {}

  absl::Status ReadPreamble() const;
  absl::Status ReadRecords();
  absl::Status ReadJson(const Record& record, google::protobuf::Message& message) const;

  const File file_;
  TraceSummary summary_;
  // By position.
  std::map<int64_t, Record> buffers_;
  std::vector<std::vector<Record>> runs_;
};

// Writes a trace of one run. It appears whole, or not at all.
class TraceWriter {
 public:
  static absl::StatusOr<TraceWriter> Create(const std::filesystem::path& path);

  // `step` gets its program and tensors from `recording`, which is null if the side died.
  absl::Status AddStep(TraceStep step, const Recording* recording);
  absl::Status Publish(const TraceSummary& summary);

 private:
  explicit TraceWriter(std::unique_ptr<StagedFile> staged) : staged_(std::move(staged)) {}

  // Returns the position of the contents.
  absl::StatusOr<int64_t> Append(absl::string_view kind, absl::string_view contents);

  std::unique_ptr<StagedFile> staged_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_TRACE_FILE_H_
