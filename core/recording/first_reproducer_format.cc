#include "core/recording/first_reproducer_format.h"

#include <xxhash.h>

#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formats.h"
#include "core/recording/reproducer.h"

namespace zooparity {
namespace {

constexpr absl::string_view kMagicAndVersion("\x89ZPR\r\n\x1a\n\1\0\0\0", 12);

struct Preamble {
  std::array<char, kMagicAndVersion.size()> magic_and_version;
  uint32_t header_bytes;
  // XXH3 of all that follows: the header, and then the recording.
  uint64_t checksum;
};

// Whether the buffers lie in that many bytes, one behind the other.
bool BuffersFit(const Manifest& manifest, int64_t bytes) {
  if (manifest.plan().buffers_size() != manifest.program().tensors_size()) return false;
  int64_t end = 0;
  for (TensorId id = 0; id < manifest.program().tensors_size(); ++id) {
    const DataType type = manifest.program().tensors(id).type();
    const int64_t offset = manifest.plan().buffers(id).offset(),
                  capacity = manifest.plan().buffers(id).layout().capacity();
    if (!IsStored(type) || offset < end || offset > bytes || capacity < 0 ||
        capacity > (bytes - offset) / SizeOf(type))
      return false;
    end = offset + capacity * SizeOf(type);
  }
  return true;
}

absl::StatusOr<std::string> AsTrace(absl::string_view file) {
  Preamble preamble{};
  if (file.size() < sizeof preamble) return Refusal("it is cut short or damaged");
  std::memcpy(&preamble, file.data(), sizeof preamble);
  file.remove_prefix(sizeof preamble);
  if (preamble.checksum != XXH3_64bits(file.data(), file.size()))
    return Refusal("it is cut short or damaged");
  RecordingHeader header;
  if (preamble.header_bytes > file.size() ||
      !header.ParseFromArray(file.data(), static_cast<int>(preamble.header_bytes)))
    return Refusal("its header is malformed");
  file.remove_prefix(preamble.header_bytes);
  if (!BuffersFit(header.manifest(), std::ssize(file)))
    return Refusal("its tensors do not fit in it");
  return EncodeReproducer(std::move(header), file);
}

}  // namespace

absl::StatusOr<File> ConvertFirstReproducerFormat(File file) {
  ASSIGN_OR_RETURN(const std::string start, file.Read(0, kMagicAndVersion.size()));
  if (start != kMagicAndVersion || file.size() > kLargestReproducer) return file;
  ASSIGN_OR_RETURN(const std::string bytes, file.Read(0, file.size()));
  const absl::StatusOr<std::string> trace = AsTrace(bytes);
  if (!trace.ok()) return Refusal(file.name(), ": ", trace.status().message());
  ASSIGN_OR_RETURN(File converted, File::CreateTemporary(file.name()));
  RETURN_IF_ERROR(converted.Append(*trace));
  return converted;
}

}  // namespace zooparity
