#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/file.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "models/zoo/zoo.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"
#include "server/engine/request/workload.h"
#include "server/engine/verdict/known_faults.h"
#include "server/workflows/suite/suite.h"
#include "server/workflows/suite/yaml_fields.h"

namespace zooparity {
namespace {

constexpr const char* kFormatVersion = "1";

template <typename Choice>
std::vector<std::string> NamesFromTo(Choice first, Choice last) {
  std::vector<std::string> names;
  for (int number = first; number <= last; ++number)
    names.push_back(Name(static_cast<Choice>(number)));
  return names;
}

absl::Status CheckAmong(const Field& field, const std::string& pattern,
                        const std::vector<std::string>& names) {
  if (std::ranges::any_of(names, std::bind_front(Matches, pattern))) return absl::OkStatus();
  return field.Refuse("'", pattern, "' is none of ", absl::StrJoin(names, ", "));
}

// In brackets YAML splits `onednn:isa=avx2,threads=2` at its comma.
std::vector<std::string> Rejoined(const std::vector<std::string>& texts) {
  std::vector<std::string> whole;
  for (const std::string& text : texts) {
    if (!whole.empty() && text.find('=') < text.find(':')) {
      absl::StrAppend(&whole.back(), ",", text);
    } else {
      whole.push_back(text);
    }
  }
  return whole;
}

// Null if there is none. Files that a run writes are left out, since each case would overwrite
// those of the one before.
const RequestField* FindKey(const std::string& key) {
  for (const RequestField& field : RequestFields()) {
    const auto& others = field.setting().suite_keys();
    const bool is_named = (!key.empty() && field.setting().flag() == key) ||
                          std::ranges::count(others, absl::StrReplaceAll(key, {{"-", "_"}})) > 0;
    if (is_named && !field.setting().writes_files()) return &field;
  }
  return nullptr;
}

absl::Status ReadMapping(const RequestField& map, const Field& mapping, v1::Comparison& request) {
  ASSIGN_OR_RETURN(const Fields fields, Fields::Of(mapping));
  for (const auto& [key, field] : fields) {
    ASSIGN_OR_RETURN(const std::string text, field.Text());
    absl::Status status = map.ParseEntry(Printable(field.key), text, request);
    // Here the message can name the entry's own line.
    status.Update(CheckBudgets(request));
    if (!status.ok()) return field.Refuse(status.message());
  }
  return absl::OkStatus();
}

// What the top of the file says for all models, or an entry for one.
struct Settings {
  absl::Status Apply(const Fields& fields) {
    for (const auto& [key, field] : fields) RETURN_IF_ERROR(Apply(key, field));
    return absl::OkStatus();
  }

  absl::Status Apply(const std::string& key, const Field& field) {
    if (key == "seeds" && !field.value->IsSequence())
      return field.Refuse("seeds must be a list, such as [1, 2, 3]");
    if (key == "seeds" || key == "seed") {
      ASSIGN_OR_RETURN(const std::vector<Field> items, field.Items());
      seeds.clear();
      for (const Field& item : items) {
        RETURN_IF_ERROR(Set("seed", item));
        seeds.push_back(request.seed());
      }
      return absl::OkStatus();
    }
    return Set(key, field);
  }

  absl::Status Set(const std::string& key, const Field& field) {
    const RequestField* const target = FindKey(key);
    if (target == nullptr)
      return field.Refuse("'", field.key,
                          "' is no key of a suite, and no flag of `compare` that describes a run");
    const bool is_map = target->descriptor().is_map();
    if (is_map && (field.value->IsMap() || key != target->setting().flag()))
      return ReadMapping(*target, field, request);
    ASSIGN_OR_RETURN(const std::vector<std::string> texts, field.Texts());
    const absl::Status status = target->Parse(is_map ? texts : Rejoined(texts), request);
    return status.ok() ? status : field.Refuse(field.key, ": ", status.message());
  }

  v1::Comparison request;
  std::vector<uint64_t> seeds = {1};
};

class SuiteReader {
 public:
  SuiteReader(const std::filesystem::path& path, const Files& files)
      : folder_(path.parent_path()), files_(files) {
    suite_.set_name(Printable(path.stem().string()));
  }

  absl::StatusOr<v1::Suite> Read(const std::string& text) && {
    ASSIGN_OR_RETURN(const Field root, ParseYaml(text));
    ASSIGN_OR_RETURN(Fields fields, Fields::Of(root));
    if (const std::optional<Field> version = fields.Take("version");
        version && version->Text().value_or("") != kFormatVersion)
      return version->Refuse("this release reads only version ", kFormatVersion, " of a suite");
    if (const std::optional<Field> name = fields.Take("name")) {
      ASSIGN_OR_RETURN(*suite_.mutable_name(), name->Text());
    }
    const std::optional<Field> models = fields.Take("models"), accepted = fields.Take("accept");
    if (fields.contains("model"))
      return fields.at("model").Refuse("a model belongs in the list `models`");
    Settings common;
    RETURN_IF_ERROR(common.Apply(fields));
    if (!models) return Refusal("it has no list `models`");

    ASSIGN_OR_RETURN(const std::vector<Field> entries, models->Items());
    for (const Field& entry : entries) RETURN_IF_ERROR(AddModel(entry, common));
    // The list is often left in place when its last fault is fixed.
    if (accepted && (accepted->value->size() > 0 || accepted->value->IsScalar())) {
      ASSIGN_OR_RETURN(const std::vector<Field> faults, accepted->Items());
      for (const Field& fault : faults) RETURN_IF_ERROR(AddKnownFault(fault));
    }
    return std::move(suite_);
  }

 private:
  absl::Status AddModel(const Field& entry, Settings settings) {
    v1::Comparison& request = settings.request;
    if (entry.value->IsMap()) {
      ASSIGN_OR_RETURN(Fields fields, Fields::Of(entry));
      if (const std::optional<Field> name = fields.Take("name")) {
        ASSIGN_OR_RETURN(*request.mutable_case_name(), name->Text());
      }
      RETURN_IF_ERROR(settings.Apply(fields));
    } else {
      ASSIGN_OR_RETURN(*request.mutable_model(), entry.Text());
    }
    if (request.model().empty()) return entry.Refuse("the entry has no `model`");
    request.set_suite(suite_.name());
    if (request.case_name().empty()) request.set_case_name(ModelName(request.model()));
    absl::Status checked = ResolvePaths(request);
    checked.Update(CheckRanges(WithDefaults(request)));
    if (!checked.ok()) return entry.Refuse(checked.message());

    for (const uint64_t seed : settings.seeds) {
      if (!taken_.emplace(request.case_name(), seed).second)
        return entry.Refuse(request.case_name(), " with seed ", seed,
                            " is there twice; give each entry its own `name`");
      if (taken_.size() > kMostCases)
        return entry.Refuse("a suite may have at most ", kMostCases, " runs");
      request.set_seed(seed);
      RETURN_IF_ERROR(Count(entry, request));
      *suite_.add_cases() = request;
    }
    return absl::OkStatus();
  }

  // A short file can come to a very large suite, since every case has a copy of what they share.
  absl::Status Count(const Field& entry, const google::protobuf::Message& added) {
    if ((bytes_ += added.ByteSizeLong()) <= kLargestSuiteBytes) return absl::OkStatus();
    return entry.Refuse("the suite's cases come to over ", kLargestSuiteBytes >> 20, " MiB");
  }

  absl::Status ResolvePaths(v1::Comparison& request) const {
    const auto resolve = [&](std::string& path) {
      if (!path.empty()) path = (folder_ / path).string();
    };
    for (const RequestField& field : FieldsWith(&v1::Setting::is_path)) {
      // The model may be a name of the zoo.
      if (!field.IsSet(request) || field.setting().flag() == "model") continue;
      std::vector<std::string> paths = field.Texts(request);
      std::ranges::for_each(paths, resolve);
      RETURN_IF_ERROR(field.Parse(paths, request));
    }
    for (std::string& side : *request.mutable_backends()) {
      if (std::optional<std::string> path = TracePath(side)) {
        resolve(*path);
        side = kTracePrefix + *path;
      }
    }
    absl::Status in_zoo = FindZooModel(request.model()).status();
    if (in_zoo.ok()) return in_zoo;
    if (!IsModelFile(request.model(), files_) && !files_.Exists(folder_ / request.model()))
      return in_zoo;
    resolve(*request.mutable_model());
    return absl::OkStatus();
  }

  absl::Status AddKnownFault(const Field& entry) {
    ASSIGN_OR_RETURN(Fields fields, Fields::Of(entry));
    v1::KnownFault known;
    std::string cases;
    for (const auto& [key, text] : {std::pair("name", known.mutable_name()),
                                    {"reason", known.mutable_reason()},
                                    {"case", &cases},
                                    {"side", known.mutable_side()},
                                    {"layer", known.mutable_layer()},
                                    {"phase", known.mutable_phase()},
                                    {"kind", known.mutable_kind()}}) {
      if (const std::optional<Field> field = fields.Take(key)) {
        ASSIGN_OR_RETURN(*text, field->Text());
      }
    }
    if (const std::optional<Field> field = fields.Take("largest-error")) {
      double largest = 0;
      if (!absl::SimpleAtod(field->Text().value_or(""), &largest) || !(largest > 0))
        return field->Refuse(field->key, " must be a relative L2 error above 0, such as 0.002");
      known.set_largest_error(largest);
    }
    if (!fields.empty()) {
      const Field& unknown = fields.begin()->second;
      return unknown.Refuse(
          "a known fault has no '", unknown.key,
          "'; its keys are name, reason, case, side, layer, phase, kind and largest_error");
    }
    if (known.name().empty() || known.reason().empty() || known.layer().empty())
      return entry.Refuse("a known fault needs a name, a reason and a layer, which may be \"*\"");
    RETURN_IF_ERROR(CheckAmong(entry, known.phase(), NamesFromTo(v1::Phase_MIN, v1::Phase_MAX)));
    RETURN_IF_ERROR(
        CheckAmong(entry, known.kind(), NamesFromTo(v1::FINDING_KIND_WRONG, v1::FindingKind_MAX)));

    bool applies = false;
    for (v1::Comparison& each : *suite_.mutable_cases()) {
      if (!Matches(cases, each.case_name())) continue;
      RETURN_IF_ERROR(Count(entry, known));
      *each.add_known_faults() = known;
      applies = true;
    }
    return applies ? absl::OkStatus() : entry.Refuse("the suite has no case '", cases, "'");
  }

  const std::filesystem::path folder_;
  const Files& files_;
  v1::Suite suite_;
  size_t bytes_ = 0;
  std::set<std::pair<std::string, uint64_t>> taken_;
};

}  // namespace

absl::StatusOr<v1::Suite> ParseSuite(std::string yaml, const std::string& path,
                                     const Files& files) {
  // The parser reads each encoding that YAML allows. It does not take a carriage return alone for
  // the end of a line, although YAML does.
  if (std::ranges::count(yaml, '\n') == 0) std::ranges::replace(yaml, '\r', '\n');
  absl::StatusOr<v1::Suite> suite = SuiteReader(path, files).Read(yaml);
  RETURN_IF_ERROR(At(path, suite.status()));
  return suite;
}

absl::StatusOr<v1::Suite> ReadSuite(const std::string& path) {
  ASSIGN_OR_RETURN(const File file, File::Open(path));
  if (file.size() > kLargestSuiteBytes)
    return Refusal(path, ": is over ", kLargestSuiteBytes >> 20, " MiB, too big for a suite");
  ASSIGN_OR_RETURN(std::string yaml, file.Read(0, file.size()));
  return ParseSuite(std::move(yaml), path, Files());
}

}  // namespace zooparity
