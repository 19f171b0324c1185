#include "server/engine/request/fields.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// "a, b or c".
std::string Alternatives(std::vector<std::string> words) {
  if (words.size() < 2) return absl::StrJoin(words, "");
  const std::string last = std::move(words.back());
  words.pop_back();
  return absl::StrCat(absl::StrJoin(words, ", "), " or ", last);
}

// "cross-entropy" for LOSS_CROSS_ENTROPY. The prefix is that of the enum's UNSPECIFIED value.
std::string WordOf(const google::protobuf::EnumValueDescriptor& value) {
  const size_t prefix = value.type()->value(0)->name().rfind('_') + 1;
  return absl::StrReplaceAll(absl::AsciiStrToLower(value.name().substr(prefix)), {{"_", "-"}});
}

// Those of all values but the first, which stands for none.
std::vector<std::string> WordsOf(const google::protobuf::EnumDescriptor& type) {
  std::vector<std::string> words;
  for (int index = 1; index < type.value_count(); ++index)
    words.push_back(WordOf(*type.value(index)));
  return words;
}

absl::StatusOr<int> ParseEnum(const google::protobuf::EnumDescriptor& type,
                              const std::string& text) {
  for (int index = 1; index < type.value_count(); ++index) {
    if (WordOf(*type.value(index)) == text) return type.value(index)->number();
  }
  return Refusal("'", text, "' is not ", Alternatives(WordsOf(type)));
}

absl::StatusOr<bool> ParseBool(const std::string& text) {
  const std::string word = absl::AsciiStrToLower(text);
  bool on = word == "on";
  if (on || word == "off" || absl::SimpleAtob(word, &on)) return on;
  return Refusal("'", text, "' is neither true nor false");
}

// Sets a single field, or appends to a list.
absl::Status Store(const Field& field, const std::string& text, Message& message) {
  const auto store = [&]<typename Value>(const absl::StatusOr<Value>& value,
                                         void (Reflection::*set)(Message*, const Field*, Value)
                                             const,
                                         decltype(set) add) {
    if (value.ok())
      (message.GetReflection()->*(field.is_repeated() ? add : set))(&message, &field, *value);
    return value.status();
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return store(ParseNumber<int32_t>(text), &Reflection::SetInt32, &Reflection::AddInt32);
    case Field::CPPTYPE_INT64:
      return store(ParseNumber<int64_t>(text), &Reflection::SetInt64, &Reflection::AddInt64);
    case Field::CPPTYPE_UINT32:
      return store(ParseNumber<uint32_t>(text), &Reflection::SetUInt32, &Reflection::AddUInt32);
    case Field::CPPTYPE_UINT64:
      return store(ParseNumber<uint64_t>(text), &Reflection::SetUInt64, &Reflection::AddUInt64);
    case Field::CPPTYPE_FLOAT:
      return store(ParseNumber<float>(text), &Reflection::SetFloat, &Reflection::AddFloat);
    case Field::CPPTYPE_DOUBLE:
      return store(ParseNumber<double>(text), &Reflection::SetDouble, &Reflection::AddDouble);
    case Field::CPPTYPE_BOOL:
      return store(ParseBool(text), &Reflection::SetBool, &Reflection::AddBool);
    case Field::CPPTYPE_ENUM:
      return store(ParseEnum(*field.enum_type(), text), &Reflection::SetEnumValue,
                   &Reflection::AddEnumValue);
    case Field::CPPTYPE_STRING:
      return store(absl::StatusOr<std::string>(text), &Reflection::SetString,
                   &Reflection::AddString);
    case Field::CPPTYPE_MESSAGE:
      break;
  }
  return absl::InternalError(field.full_name() + " has no form as text");
}

// The shortest text that reads back as the same number.
template <typename Number>
std::string Exact(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

// `index` counts only for a list.
std::string TextOf(const Field& field, const Message& message, int index = 0) {
  const Reflection& reflection = *message.GetReflection();
  const auto load = [&](auto get, auto get_repeated) {
    return field.is_repeated() ? (reflection.*get_repeated)(message, &field, index)
                               : (reflection.*get)(message, &field);
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return Exact(load(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
    case Field::CPPTYPE_INT64:
      return Exact(load(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
    case Field::CPPTYPE_UINT32:
      return Exact(load(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32));
    case Field::CPPTYPE_UINT64:
      return Exact(load(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
    case Field::CPPTYPE_FLOAT:
      return Exact(load(&Reflection::GetFloat, &Reflection::GetRepeatedFloat));
    case Field::CPPTYPE_DOUBLE:
      return Exact(load(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
    case Field::CPPTYPE_BOOL:
      return load(&Reflection::GetBool, &Reflection::GetRepeatedBool) ? "true" : "false";
    case Field::CPPTYPE_ENUM: {
      const int number = load(&Reflection::GetEnumValue, &Reflection::GetRepeatedEnumValue);
      const auto* const value = field.enum_type()->FindValueByNumber(number);
      return value == nullptr ? Exact(number) : WordOf(*value);
    }
    case Field::CPPTYPE_STRING:
      return load(&Reflection::GetString, &Reflection::GetRepeatedString);
    case Field::CPPTYPE_MESSAGE:
      break;
  }
  const Message& entry = reflection.GetRepeatedMessage(message, &field, index);
  return absl::StrCat(TextOf(*field.message_type()->map_key(), entry), "=",
                      TextOf(*field.message_type()->map_value(), entry));
}

// For a list of numbers, one for each.
std::vector<std::string> ValuesOf(const Field& field, const v1::Comparison& request) {
  const bool is_text =
      field.type() != Field::TYPE_BYTES && (field.type() != Field::TYPE_MESSAGE || field.is_map());
  const Reflection& reflection = *v1::Comparison::GetReflection();
  const int count = field.is_repeated() ? reflection.FieldSize(request, &field)
                                        : static_cast<int>(reflection.HasField(request, &field));
  std::vector<std::string> texts;
  for (int index = 0; is_text && index < count; ++index)
    texts.push_back(TextOf(field, request, index));
  if (field.is_map()) std::ranges::sort(texts);
  return texts;
}

bool IsReal(const Field& field) {
  return field.cpp_type() == Field::CPPTYPE_DOUBLE || field.cpp_type() == Field::CPPTYPE_FLOAT;
}

bool IsNumber(const Field& field) {
  return field.cpp_type() != Field::CPPTYPE_BOOL && field.cpp_type() != Field::CPPTYPE_ENUM &&
         field.cpp_type() != Field::CPPTYPE_STRING && field.cpp_type() != Field::CPPTYPE_MESSAGE;
}

std::string PlaceholderOf(const Field& field) {
  if (field.is_map()) return "NAME=" + PlaceholderOf(*field.message_type()->map_value());
  if (field.cpp_type() == Field::CPPTYPE_BOOL) return "";
  return IsReal(field) ? "X" : IsNumber(field) ? "N" : "NAME";
}

absl::Status CheckValue(const RequestField& field, const std::string& text) {
  const Field& descriptor = field.descriptor();
  const v1::Setting& setting = field.setting();
  std::vector<std::string> allowed =
      descriptor.enum_type() == nullptr
          ? std::vector<std::string>(setting.choices().begin(), setting.choices().end())
          : WordsOf(*descriptor.enum_type());
  if (std::ranges::count(allowed, text) > 0) return absl::OkStatus();
  if (!setting.has_min()) {
    if (allowed.empty()) return absl::OkStatus();
    return Refusal("unknown ", descriptor.name(), " '", text, "'; ", field.Label(), " must be ",
                   Alternatives(allowed));
  }
  const absl::StatusOr<double> number = ParseNumber<double>(text);
  if (number.ok() && *number >= setting.min() && *number <= setting.max() &&
      (IsNumber(descriptor) || ParseNumber<int64_t>(text).ok()))
    return absl::OkStatus();
  const auto show = [&](double limit) {
    return IsReal(descriptor) ? absl::StrCat(limit) : absl::StrCat(static_cast<int64_t>(limit));
  };
  allowed.insert(allowed.begin(),
                 absl::StrCat("from ", show(setting.min()), " to ", show(setting.max())));
  return Refusal(field.Label(), " must be ", Alternatives(allowed), ", not ",
                 IsNumber(descriptor) ? text : Quoted(text));
}

}  // namespace

std::string RequestField::Label() const {
  return setting().flag().empty() ? descriptor_->name() : "--" + setting().flag();
}

std::string RequestField::Help() const {
  const std::string& help = setting().help();
  if (setting().default_value().empty() || help.ends_with("]")) return help;
  return absl::StrCat(help, " [", absl::StrJoin(setting().default_value(), ", "), "]");
}

std::string RequestField::Placeholder() const {
  return setting().placeholder().empty() ? PlaceholderOf(*descriptor_) : setting().placeholder();
}

bool RequestField::IsNumberList() const {
  return descriptor_->is_repeated() && IsNumber(*descriptor_);
}

bool RequestField::IsSet(const v1::Comparison& request) const {
  const Reflection& reflection = *v1::Comparison::GetReflection();
  return descriptor_->is_repeated() ? reflection.FieldSize(request, descriptor_) > 0
                                    : reflection.HasField(request, descriptor_);
}

void RequestField::Clear(v1::Comparison& request) const {
  v1::Comparison::GetReflection()->ClearField(&request, descriptor_);
}

absl::Status RequestField::Parse(const std::vector<std::string>& texts,
                                 v1::Comparison& request) const {
  if (descriptor_->is_map()) {
    for (const std::string& text : texts) {
      const size_t equals = text.find('=');
      if (equals == std::string::npos) return Refusal("'", text, "' is not ", Placeholder());
      RETURN_IF_ERROR(ParseEntry(text.substr(0, equals), text.substr(equals + 1), request));
    }
    return absl::OkStatus();
  }
  if (texts.size() != 1 && !descriptor_->is_repeated()) return Refusal("it takes one value");
  std::vector<std::string> values = texts;
  if (IsNumberList()) {
    values = absl::StrSplit(absl::StrJoin(texts, ","), ',', absl::SkipWhitespace());
    for (std::string& value : values) absl::StripAsciiWhitespace(&value);
  }
  Clear(request);
  for (const std::string& value : values) RETURN_IF_ERROR(Store(*descriptor_, value, request));
  // An unset shell variable must not quietly mean the default.
  return values.empty() || values.front().empty() ? Refusal("it is empty") : absl::OkStatus();
}

absl::Status RequestField::ParseEntry(const std::string& key, const std::string& value,
                                      v1::Comparison& request) const {
  // Merging, unlike reflection, replaces an entry that has the same key.
  v1::Comparison one;
  Message& entry = *v1::Comparison::GetReflection()->AddMessage(&one, descriptor_);
  RETURN_IF_ERROR(Store(*descriptor_->message_type()->map_key(), key, entry));
  RETURN_IF_ERROR(Store(*descriptor_->message_type()->map_value(), value, entry));
  request.MergeFrom(one);
  return absl::OkStatus();
}

std::vector<std::string> RequestField::Texts(const v1::Comparison& request) const {
  std::vector<std::string> values = ValuesOf(*descriptor_, request);
  if (values.empty() || !IsNumberList()) return values;
  return {absl::StrJoin(values, ",")};
}

absl::Status RequestField::Check(const v1::Comparison& request) const {
  const std::vector<std::string> values = ValuesOf(*descriptor_, request);
  if (const int most = setting().max_size(); most > 0 && std::ssize(values) > most)
    return Refusal("the number of ", Label(), " must be from 0 to ", most, ", not ", values.size());
  for (const std::string& value : values) {
    RETURN_IF_ERROR(
        CheckValue(*this, descriptor_->is_map() ? value.substr(value.rfind('=') + 1) : value));
  }
  return absl::OkStatus();
}

const std::vector<RequestField>& RequestFields() {
  static const auto* const fields = [] {
    auto* const all = new std::vector<RequestField>;
    const google::protobuf::Descriptor& request = *v1::Comparison::descriptor();
    for (int index = 0; index < request.field_count(); ++index)
      all->emplace_back(*request.field(index));
    return all;
  }();
  return *fields;
}

const RequestField* FindFlag(const std::string& flag) {
  const auto found = std::ranges::find_if(
      RequestFields(), [&](const RequestField& field) { return field.setting().flag() == flag; });
  return flag.empty() || found == RequestFields().end() ? nullptr : &*found;
}

std::vector<RequestField> FieldsWith(FieldTrait trait) {
  std::vector<RequestField> fields = RequestFields();
  std::erase_if(fields, [&](const RequestField& field) { return !(field.setting().*trait)(); });
  return fields;
}

void ClearFieldsWith(FieldTrait trait, v1::Comparison& request) {
  for (const RequestField& field : FieldsWith(trait)) field.Clear(request);
}

}  // namespace zooparity
