#include <zip.h>

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/array_math.h"
#include "models/formats/tensors/tensor_files.h"

// Each entry of the zip is a .npy: a magic string, a version, the length of a header, the header as
// a Python dict, and the elements.

namespace zooparity {
namespace {

absl::StatusOr<std::string> ReadExactly(zip_file_t* entry, int64_t length) {
  // It grows as it is read, so a false header costs nothing.
  constexpr int64_t kPiece = 1 << 20;
  std::string bytes;
  while (std::ssize(bytes) < length) {
    const int64_t done = std::ssize(bytes), piece = std::min(kPiece, length - done);
    bytes.resize(done + piece);
    if (zip_fread(entry, &bytes[done], piece) != piece) return Refusal("is truncated or damaged");
  }
  return bytes;
}

// What lies between the first `open` after `key` and the next `close`.
absl::string_view Field(absl::string_view header, absl::string_view key, char open, char close) {
  const size_t named = header.find(key);
  const size_t start = named == header.npos ? named : header.find(open, named + key.size());
  return start == header.npos ? "?"
                              : header.substr(start + 1, header.find(close, start + 1) - start - 1);
}

absl::StatusOr<Array> ReadNpy(zip_file_t* entry, Allowance& allowance) {
  static const std::map<absl::string_view, DataType> types = {
      {"<f2", DATA_TYPE_F16}, {"<f4", DATA_TYPE_F32}, {"<f8", DATA_TYPE_F64},
      {"|i1", DATA_TYPE_I8},  {"|u1", DATA_TYPE_U8},  {"|b1", DATA_TYPE_U8},
      {"<i2", DATA_TYPE_I16}, {"<u2", DATA_TYPE_U16}, {"<i4", DATA_TYPE_I32},
      {"<u4", DATA_TYPE_U32}, {"<i8", DATA_TYPE_I64}, {"<u8", DATA_TYPE_U64}};
  ASSIGN_OR_RETURN(const std::string magic, ReadExactly(entry, 8));
  if (!magic.starts_with("\x93NUMPY")) return Refusal("is no NumPy array");
  ASSIGN_OR_RETURN(const std::string length, ReadExactly(entry, magic[6] == 1 ? 2 : 4));
  ASSIGN_OR_RETURN(
      const std::string header,
      ReadExactly(entry, static_cast<uint8_t>(length[0]) | static_cast<uint8_t>(length[1]) << 8));
  const absl::string_view type = Field(header, "'descr'", '\'', '\'');
  if (!types.contains(type)) return Refusal("the type ", Quoted(type), " is not supported");
  Shape shape;
  for (const absl::string_view number :
       absl::StrSplit(Field(header, "'shape'", '(', ')'), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(number, &shape.emplace_back())) return Refusal("its header is damaged");
  }
  RETURN_IF_ERROR(Allowance(allowance).Take(shape));
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadExactly(entry, ElementCount(shape) * SizeOf(types.at(type))));
  // The checksum is compared on reaching the end.
  if (char more = 0; zip_fread(entry, &more, 1) != 0) return Refusal("is damaged");
  if (!absl::StrContains(Field(header, "'fortran_order'", ':', ','), "True"))
    return DecodeArray(types.at(type), shape, bytes, allowance);
  ASSIGN_OR_RETURN(const Array columns,
                   DecodeArray(types.at(type), {shape.rbegin(), shape.rend()}, bytes, allowance));
  std::vector<int> backwards(shape.size());
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  Array rows = Transposed(columns, backwards);
  rows.stored = columns.stored;
  return rows;
}

absl::Status ReadAll(const File& file, Allowance& allowance, Arrays& arrays) {
  // libzip would take a descriptor over.
  const std::string path = absl::StrCat("/proc/self/fd/", file.descriptor());
  const std::unique_ptr<zip_t, decltype(&zip_discard)> zip(
      zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!zip) return Refusal("is a zip file that is truncated or damaged");
  for (int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    const char* const stored = zip_get_name(zip.get(), index, 0);
    absl::string_view name = stored == nullptr ? "" : stored;
    if (absl::EndsWith(name, "/data.pkl"))
      return Refusal("is PyTorch's pickle; save the weights with safetensors.torch.save_file");
    if (!absl::ConsumeSuffix(&name, ".npy"))
      return Refusal("holds ", Quoted(name), ", which is no NumPy array; unpack it first");
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(
        zip_fopen_index(zip.get(), index, 0), zip_fclose);
    const absl::StatusOr<Array> array =
        entry ? ReadNpy(entry.get(), allowance) : Refusal(zip_strerror(zip.get()));
    RETURN_IF_ERROR(At("array " + Quoted(name), array.status()));
    arrays.emplace(name, *array);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Arrays> ReadNpz(const File& file, Allowance& allowance) {
  Arrays arrays;
  RETURN_IF_ERROR(At(file.name(), ReadAll(file, allowance, arrays)));
  return arrays;
}

}  // namespace zooparity
