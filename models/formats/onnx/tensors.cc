#include "models/formats/onnx/tensors.h"

#include "absl/strings/numbers.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/onnx/external_path.h"

namespace zooparity {
namespace {

using Proto = onnx::TensorProto;

template <typename Number>
absl::string_view BytesOf(const google::protobuf::RepeatedField<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

// Narrow types are stored one in each of a wider field's numbers.
template <typename Number>
std::string Narrowed(const google::protobuf::RepeatedField<Number>& numbers, DataType type) {
  std::string bytes;
  for (const Number& number : numbers)
    bytes.append(reinterpret_cast<const char*>(&number), SizeOf(type));
  return bytes;
}

}  // namespace

absl::StatusOr<DataType> DataTypeOf(int onnx_type) {
  static const std::map<int, DataType> types = {
      {Proto::FLOAT16, DATA_TYPE_F16}, {Proto::BFLOAT16, DATA_TYPE_BF16},
      {Proto::FLOAT, DATA_TYPE_F32},   {Proto::DOUBLE, DATA_TYPE_F64},
      {Proto::INT8, DATA_TYPE_I8},     {Proto::UINT8, DATA_TYPE_U8},
      {Proto::BOOL, DATA_TYPE_BOOL},   {Proto::INT16, DATA_TYPE_I16},
      {Proto::UINT16, DATA_TYPE_U16},  {Proto::INT32, DATA_TYPE_I32},
      {Proto::UINT32, DATA_TYPE_U32},  {Proto::INT64, DATA_TYPE_I64},
      {Proto::UINT64, DATA_TYPE_U64}};
  if (!types.contains(onnx_type))
    return Refusal("ONNX's element type ", onnx_type, " is not supported");
  return types.at(onnx_type);
}

bool IsFloatingPoint(int onnx_type) {
  return FormatOf(DataTypeOf(onnx_type).value_or(DATA_TYPE_I8)).is_float();
}

absl::StatusOr<Array> OnnxTensors::Read(const onnx::TensorProto& tensor, Allowance& allowance) {
  ASSIGN_OR_RETURN(const DataType type, DataTypeOf(tensor.data_type()));
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  if (tensor.data_location() == Proto::EXTERNAL)
    return ReadExternal(tensor, type, shape, allowance);
  const auto decode = [&](absl::string_view bytes) {
    return DecodeArray(type, shape, bytes, allowance);
  };
  if (tensor.has_raw_data()) return decode(tensor.raw_data());
  switch (type) {
    case DATA_TYPE_F32:
      return decode(BytesOf(tensor.float_data()));
    case DATA_TYPE_F64:
      return decode(BytesOf(tensor.double_data()));
    case DATA_TYPE_I64:
      return decode(BytesOf(tensor.int64_data()));
    case DATA_TYPE_U32:
    case DATA_TYPE_U64:
      return decode(Narrowed(tensor.uint64_data(), type));
    default:
      return decode(Narrowed(tensor.int32_data(), type));
  }
}

absl::StatusOr<const File*> OnnxTensors::OpenExternal(const std::string& location) {
  if (open_file_ && location == open_location_) return &*open_file_;
  ASSIGN_OR_RETURN(const std::filesystem::path path, ExternalPathOf(model_, location, files_));
  absl::StatusOr<File> file = files_.Open(path);
  RETURN_IF_ERROR(At("its external data", file.status()));
  open_location_ = location;
  return &open_file_.emplace(*std::move(file));
}

absl::StatusOr<Array> OnnxTensors::ReadExternal(const onnx::TensorProto& tensor, DataType type,
                                                const Shape& shape, Allowance& allowance) {
  std::map<std::string, std::string> entries = {{"offset", "0"}};
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  RETURN_IF_ERROR(CheckShape(shape, Allowance::kMostElementsInModel));
  int64_t offset = 0, length = ElementCount(shape) * SizeOf(type);
  if (!absl::SimpleAtoi(entries["offset"], &offset) ||
      (entries.contains("length") && !absl::SimpleAtoi(entries["length"], &length)) || offset < 0 ||
      length < 0) {
    return Refusal("the offset or the length of its external data is damaged");
  }
  ASSIGN_OR_RETURN(const File* file, OpenExternal(entries["location"]));
  if (length > file->size() - offset) {
    return Refusal(file->name(), " is truncated: it has ", file->size(),
                   " bytes, and the tensor is ", length, " bytes from byte ", offset);
  }
  return ReadArray(*file, offset, length, type, shape, allowance);
}

}  // namespace zooparity
