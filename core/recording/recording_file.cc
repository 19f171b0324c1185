#include "core/recording/recording_file.h"

#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/program/sizes.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

static_assert(std::endian::native == std::endian::little, "the file holds numbers as memory does");

constexpr std::array<char, 8> kMagic = {'\x89', 'Z', 'P', 'R', '\r', '\n', '\x1a', '\n'};

struct Preamble {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t header_bytes;
  // XXH3 of all that follows.
  uint64_t checksum;
};

uint64_t Checksum(absl::string_view file) {
  return XXH3_64bits(file.data() + sizeof(Preamble), file.size() - sizeof(Preamble));
}

absl::Status CheckTensors(const Manifest& manifest, int64_t bytes) {
  const Program& program = manifest.program();
  const Plan& plan = manifest.plan();
  absl::Status malformed = absl::DataLossError("its tensors do not fit in it");
  if (plan.buffers_size() != program.tensors_size() || plan.bytes() != bytes || plan.traced())
    return malformed;
  std::set<TensorKey> keys;
  std::vector<Layout> layouts;
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    const Tensor& tensor = program.tensors(id);
    const Layout& layout = layouts.emplace_back(plan.buffers(id).layout());
    if (!IsSound(ShapeOf(tensor), layout) || layout.capacity() > bytes || tensor.has_base())
      return malformed;
    if (!keys.insert(KeyOf(tensor)).second) return absl::DataLossError("two tensors have one name");
  }
  const Plan placed = PlaceBuffers(program, layouts);
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    if (plan.buffers(id).offset() != placed.buffers(id).offset()) return malformed;
  }
  return placed.bytes() == bytes ? absl::OkStatus() : malformed;
}

}  // namespace

std::string EncodeRecording(const RecordingHeader& header, absl::string_view bytes) {
  const std::string encoded = header.SerializeAsString();
  std::string file = absl::StrCat(std::string(sizeof(Preamble), '\0'), encoded, bytes);
  const Preamble preamble{kMagic, kRecordingFormatVersion, static_cast<uint32_t>(encoded.size()),
                          Checksum(file)};
  std::memcpy(file.data(), &preamble, sizeof preamble);
  return file;
}

absl::StatusOr<StoredRecording> DecodeRecording(absl::string_view file) {
  Preamble preamble{};
  if (file.size() >= sizeof preamble) std::memcpy(&preamble, file.data(), sizeof preamble);
  if (preamble.magic != kMagic || preamble.version == 0)
    return absl::DataLossError("it is not a reproducer");
  if (preamble.version > kRecordingFormatVersion) {
    return absl::DataLossError(absl::StrCat("it has format ", preamble.version,
                                            ", which only a later release of zooparity reads"));
  }
  if (preamble.checksum != Checksum(file)) return absl::DataLossError("it is cut short or damaged");

  file.remove_prefix(sizeof preamble);
  RecordingHeader header;
  if (preamble.header_bytes > file.size() ||
      !header.ParseFromArray(file.data(), static_cast<int>(preamble.header_bytes))) {
    return absl::DataLossError("its header is malformed");
  }
  file.remove_prefix(preamble.header_bytes);
  RETURN_IF_ERROR(SizesOf(header.manifest().program()).status());
  for (Implementation& implementation :
       *header.mutable_manifest()->mutable_plan()->mutable_implementations()) {
    if (!StateFormats(implementation)) return absl::DataLossError("it states no precision");
  }
  RETURN_IF_ERROR(CheckTensors(header.manifest(), std::ssize(file)));
  ASSIGN_OR_RETURN(Recording recording, Recording::Create(header.manifest()));
  std::memcpy(recording.bytes().data(), file.data(), file.size());
  return StoredRecording{std::move(header), std::move(recording)};
}

}  // namespace zooparity
