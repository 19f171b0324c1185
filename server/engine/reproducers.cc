#include "server/engine/reproducers.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "backends/faults/fault_request.h"
#include "core/base/names.h"
#include "core/recording/layout.h"
#include "core/recording/reproducer.h"
#include "server/engine/plan/seeded_operation.h"

namespace zooparity {
namespace {

std::string FileName(size_t number, const v1::Finding& finding) {
  constexpr size_t kLongestLayer = 80;
  std::string layer = finding.layer().substr(0, kLongestLayer);
  std::ranges::replace_if(
      layer, [](char c) { return !absl::ascii_isalnum(c) && c != '.'; }, '_');
  return absl::StrCat(number, "-", layer, "-", Name(finding.phase()), ".zpr");
}

}  // namespace

void Reproducers::CutOut(RunningJudge& judge, const v1::Finding& finding,
                         std::optional<int> source) {
  // A reproducer names the backend that runs it again.
  if (!sink_ || !finding.has_operation() || job_.sides[finding.side()].spec.backend.empty()) return;
  const std::pair key(finding.side(), finding.operation());
  if (names_.contains(key) || excerpts_.contains(key)) return;
  // Findings are saved side after side, so only the excerpts that would be saved first count.
  size_t files = names_.size();
  int64_t bytes_left = bytes_left_;
  for (const auto& [other, excerpt] : excerpts_) {
    if (other.first > finding.side()) continue;
    ++files;
    bytes_left -= excerpt.manifest().plan().bytes();
  }
  if (files >= kMostFiles) return;

  wire::JudgeRequest request;
  wire::JudgeRequest::Excerpt& wanted = *request.mutable_excerpt();
  wanted.set_side(finding.side());
  wanted.set_operation(finding.operation());
  wanted.set_source(source.value_or(finding.side()));
  wanted.set_most_bytes(bytes_left);
  absl::StatusOr<wire::Reply> reply = judge.Call(request, "saving a reproducer");
  if (reply.ok() && reply->excerpt().has_manifest())
    excerpts_[key] = std::move(*reply->mutable_excerpt());
}

void Reproducers::Save(const RunningSide& side, v1::Finding& finding) {
  if (!finding.has_operation()) return;
  const std::pair key(finding.side(), finding.operation());
  if (names_.contains(key)) return finding.set_reproducer(names_[key]);
  const auto cut = excerpts_.extract(key);
  if (cut && names_.size() < kMostFiles && cut.mapped().manifest().plan().bytes() <= bytes_left_)
    Keep(side, cut.mapped().manifest(), cut.mapped().bytes(), finding);
}

void Reproducers::SaveSeeded(const RunningSide& side, v1::Finding& finding) {
  if (!sink_ || job_.request.operation().empty() || names_.size() == kMostFiles) return;
  Manifest manifest;
  const Program& program = *manifest.mutable_program() = job_.sides[finding.side()].program;
  std::vector<Layout> layouts;
  for (const Tensor& tensor : program.tensors()) layouts.push_back(RowMajor(ShapeOf(tensor)));
  *manifest.mutable_plan() = PlaceBuffers(program, layouts);
  if (manifest.plan().bytes() > bytes_left_) return;
  const absl::StatusOr<Recording> recording = Recording::Create(manifest);
  if (!recording.ok()) return;
  SeedOperands(job_.request.seed(), program, *recording);
  const std::span<std::byte> bytes = recording->bytes();
  Keep(side, manifest, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, finding);
}

void Reproducers::Keep(const RunningSide& side, const Manifest& manifest, absl::string_view bytes,
                       v1::Finding& finding) {
  const Job::Side& planned = job_.sides[finding.side()];
  RecordingHeader header;
  header.set_zooparity_version(ProjectVersion());
  *header.mutable_manifest() = manifest;
  header.mutable_side()->set_backend(planned.spec.text);
  *header.mutable_side()->mutable_environment() = side.Describe().environment();
  *header.mutable_comparison() =
      job_.recording ? job_.recording->header.comparison() : job_.request;
  header.mutable_comparison()->set_implementation(job_.request.implementation());
  header.mutable_comparison()->set_list_offers(job_.request.list_offers());
  *header.mutable_finding() = finding;
  for (const wire::Fault& fault : planned.faults) {
    if (fault.operation() == finding.operation())
      header.add_planted(FaultForExcerpt(fault, planned.program));
  }

  const std::string name = FileName(names_.size(), finding);
  const absl::StatusOr<std::string> file = EncodeReproducer(std::move(header), bytes);
  if (!file.ok() || !sink_(name, *file).ok()) return;
  bytes_left_ -= manifest.plan().bytes();
  finding.set_reproducer(names_[{finding.side(), finding.operation()}] = name);
}

}  // namespace zooparity
