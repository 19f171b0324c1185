#include <cstring>
#include <map>
#include <vector>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/tensor_files.h"

// A magic number, a reserved word, a count and that many arrays, then a count and that many names.

namespace zooparity {
namespace {

constexpr uint64_t kListMagic = 0x112;
// Version 0 has none, and begins with the number of axes.
constexpr uint32_t kVersion1 = 0xF993FAC8, kVersion2 = 0xF993FAC9, kVersion3 = 0xF993FACA;
constexpr uint64_t kMostArrays = 100'000, kLongestName = 4096;
constexpr uint32_t kMostAxes = 32;

class Reader {
 public:
  Reader(const File& file, Allowance& allowance) : file_(file), allowance_(allowance) {}

  absl::Status ReadAll(Arrays& named) {
    ASSIGN_OR_RETURN(const uint64_t magic, Next<uint64_t>());
    if (magic != kListMagic) return Refusal("is no file of MXNet's parameters");
    RETURN_IF_ERROR(Next<uint64_t>().status());
    ASSIGN_OR_RETURN(const uint64_t count, Next<uint64_t>());
    if (count > kMostArrays)
      return Refusal("its ", count, " arrays are over the limit of ", kMostArrays);
    std::vector<Array> arrays;
    while (arrays.size() < count) {
      const absl::StatusOr<Array> array = NextArray();
      RETURN_IF_ERROR(At(absl::StrCat("array ", arrays.size()), array.status()));
      arrays.push_back(*array);
    }
    ASSIGN_OR_RETURN(const uint64_t names, Next<uint64_t>());
    if (names != 0 && names != count)
      return Refusal("has ", names, " names for ", count, " arrays");
    for (uint64_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(const std::string name, names == 0 ? absl::StrCat(i) : NextName());
      if (!named.emplace(name, arrays[i]).second)
        return Refusal("has two arrays named ", Quoted(name));
    }
    return absl::OkStatus();
  }

 private:
  // Returns where the bytes begin.
  absl::StatusOr<int64_t> Skip(int64_t length) {
    if (length > file_.size() - position_)
      return Refusal("the file is truncated: it ends at byte ", file_.size());
    return std::exchange(position_, position_ + length);
  }

  absl::StatusOr<std::string> NextBytes(int64_t length) {
    ASSIGN_OR_RETURN(const int64_t start, Skip(length));
    return file_.Read(start, length);
  }

  template <typename Number>
  absl::StatusOr<Number> Next() {
    Number number = 0;
    ASSIGN_OR_RETURN(const std::string bytes, NextBytes(sizeof(number)));
    std::memcpy(&number, bytes.data(), sizeof(number));
    return number;
  }

  absl::StatusOr<std::string> NextName() {
    ASSIGN_OR_RETURN(const uint64_t length, Next<uint64_t>());
    if (length > kLongestName)
      return Refusal("a name is over the limit of ", kLongestName, " bytes");
    return NextBytes(static_cast<int64_t>(length));
  }

  template <typename Length>
  absl::StatusOr<Shape> NextShape(uint32_t axes) {
    if (axes > kMostAxes) return Refusal("its header is damaged");
    Shape shape(axes);
    for (int64_t& length : shape) {
      ASSIGN_OR_RETURN(length, Next<Length>());
    }
    return shape;
  }

  absl::StatusOr<Array> NextArray() {
    static const std::map<int32_t, DataType> types = {
        {0, DATA_TYPE_F32},  {1, DATA_TYPE_F64}, {2, DATA_TYPE_F16},  {3, DATA_TYPE_U8},
        {4, DATA_TYPE_I32},  {5, DATA_TYPE_I8},  {6, DATA_TYPE_I64},  {7, DATA_TYPE_U8},
        {8, DATA_TYPE_I16},  {9, DATA_TYPE_U16}, {10, DATA_TYPE_U32}, {11, DATA_TYPE_U64},
        {12, DATA_TYPE_BF16}};
    ASSIGN_OR_RETURN(const uint32_t version, Next<uint32_t>());
    if (version == kVersion2 || version == kVersion3) {
      ASSIGN_OR_RETURN(const int32_t storage, Next<int32_t>());
      if (storage > 0) return Refusal("is sparse; save it after tostype('default')");
    }
    const bool is_oldest = version < kVersion1 || version > kVersion3;
    ASSIGN_OR_RETURN(const uint32_t axes, is_oldest ? version : Next<uint32_t>());
    // An array that was never given a shape. Version 3 writes -1 for that, since 0 is a scalar.
    if (axes == (version == kVersion3 ? ~0U : 0)) return Array::OfIntegers({0}, {});
    ASSIGN_OR_RETURN(const Shape shape,
                     is_oldest ? NextShape<uint32_t>(axes) : NextShape<int64_t>(axes));
    // The device that it was on.
    RETURN_IF_ERROR(Next<uint64_t>().status());
    ASSIGN_OR_RETURN(const int32_t type, Next<int32_t>());
    if (!types.contains(type)) return Refusal("has the unknown type ", type);
    RETURN_IF_ERROR(CheckShape(shape, Allowance::kMostElementsInModel));
    const int64_t bytes = ElementCount(shape) * SizeOf(types.at(type));
    ASSIGN_OR_RETURN(const int64_t start, Skip(bytes));
    return ReadArray(file_, start, bytes, types.at(type), shape, allowance_);
  }

  const File& file_;
  Allowance& allowance_;
  int64_t position_ = 0;
};

}  // namespace

absl::StatusOr<Arrays> ReadMxnetArrays(const File& file, Allowance& allowance) {
  Arrays arrays;
  RETURN_IF_ERROR(At(file.name(), Reader(file, allowance).ReadAll(arrays)));
  return arrays;
}

}  // namespace zooparity
