#include "server/workflows/sweep/operations.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/program/excerpt.h"
#include "core/program/operations.h"
#include "core/program/program.h"
#include "core/program/shape.h"
#include "core/program/sizes.h"

namespace zooparity {
namespace {

std::string IdentityOf(Program excerpt) {
  for (Tensor& tensor : *excerpt.mutable_tensors()) {
    tensor.clear_layer();
    tensor.clear_name();
    tensor.clear_phase();
    tensor.clear_scale();
  }
  for (Operation& operation : *excerpt.mutable_operations()) {
    operation.clear_layer();
    operation.clear_family();
    operation.clear_fused_layers();
    operation.mutable_attributes()->clear_coefficients();
  }
  return excerpt.SerializeAsString();
}

std::string ShapesOf(const Program& excerpt, const google::protobuf::RepeatedField<int>& ids) {
  return absl::StrJoin(ids, ", ", [&](std::string* text, TensorId id) {
    *text += ShapeName(ShapeOf(excerpt.tensors(id)));
  });
}

bool IsPadded(const Slide& slide) { return slide.padding + slide.end_padding() > 0; }

std::string DescribeWindow(const std::vector<Slide>& window) {
  const auto each = [&](int64_t Slide::*number) {
    return absl::StrJoin(window, "x", [&](std::string* text, const Slide& slide) {
      absl::StrAppend(text, slide.*number);
    });
  };
  std::string text = ", window " + each(&Slide::size);
  if (std::ranges::max(window, {}, &Slide::stride).stride > 1)
    text += ", stride " + each(&Slide::stride);
  if (Slides::Of(window).is_dilated()) text += ", dilation " + each(&Slide::dilation);
  if (std::ranges::any_of(window, IsPadded)) {
    text += ", padding " + absl::StrJoin(window, " x ", [](std::string* part, const Slide& slide) {
              absl::StrAppend(part, slide.padding, "+", slide.end_padding());
            });
  }
  return text + (std::ranges::any_of(window, &Slide::round_up) ? ", ceil mode" : "");
}

}  // namespace

std::vector<Program> DistinctOperations(const Program& step) {
  std::set<std::string> seen;
  std::vector<Program> distinct;
  for (int index = 0; index < step.operations_size(); ++index) {
    Program excerpt = ExcerptOf(step, index).program;
    if (seen.insert(IdentityOf(excerpt)).second) distinct.push_back(std::move(excerpt));
  }
  return distinct;
}

std::string DescribeOperation(const Program& excerpt) {
  const Operation& operation = SubjectOf(excerpt);
  const Attributes& attributes = operation.attributes();
  std::string text = absl::StrCat(ShapesOf(excerpt, operation.inputs()), " -> ",
                                  ShapesOf(excerpt, operation.outputs()));
  if (attributes.has_window())
    text +=
        DescribeWindow(Slides::Of(operation).Along(ShapeOf(excerpt.tensors(operation.inputs(0)))));
  if (GroupsOf(operation) > 1) absl::StrAppend(&text, ", ", GroupsOf(operation), " groups");
  if (attributes.exclude_padding()) text += ", padding not counted";
  if (attributes.has_lrn()) absl::StrAppend(&text, ", size ", attributes.lrn().size());
  if (const DataType type = excerpt.tensors(operation.inputs(0)).type(); IsNarrow(type))
    absl::StrAppend(&text, ", ", TypeName(type));
  if (attributes.has_activation()) {
    absl::StrAppend(
        &text, ", ",
        absl::AsciiStrToLower(Activation::Function_Name(attributes.activation().function())));
  }
  return text;
}

std::set<std::string> TraitsOf(const Program& excerpt) {
  const Operation& operation = SubjectOf(excerpt);
  std::set<std::string> traits;
  if (IsNarrow(excerpt.tensors(operation.inputs(0)).type())) traits.insert("in 16 bits");
  if (GroupsOf(operation) > 1) traits.insert("grouped");
  if (operation.attributes().has_window() && excerpt.tensors(operation.inputs(0)).shape_size() == 5)
    traits.insert("3-D");
  if (FindInput(operation, Role::kMask)) traits.insert("masked");
  for (const Slide& slide : Slides::Of(operation).all()) {
    if (slide.stride > 1) traits.insert("strided");
    if (slide.dilation > 1) traits.insert("dilated");
    if (IsPadded(slide) || slide.round_up) traits.insert("padded");
  }
  return traits;
}

std::vector<Program> WithPlainerWindows(const Program& excerpt) {
  const Operation& operation = SubjectOf(excerpt);
  if (!operation.attributes().has_window()) return {};
  static const auto* const changes = new std::vector<std::function<void(Slide&)>>{
      [](Slide& slide) { slide = {}; },
      [](Slide& slide) { slide.padding = slide.extra_end_padding = 0; },
      [](Slide& slide) { slide.round_up = false; },
      [](Slide& slide) { slide.dilation = 1; },
      [](Slide& slide) { slide.stride = 1; },
      [](Slide& slide) { slide.extra_end_padding = 0; },
      [](Slide& slide) { slide.size = std::max<int64_t>(slide.size - 1, 1); },
      [](Slide& slide) { slide.stride = std::max<int64_t>(slide.stride - 1, 1); },
      [](Slide& slide) { slide.dilation = std::max<int64_t>(slide.dilation - 1, 1); },
      [](Slide& slide) { slide.padding = std::max<int64_t>(slide.padding - 1, 0); }};
  const Slides window = Slides::Of(operation);
  std::set<std::string> seen = {window.ToWindow().SerializeAsString()};
  std::vector<Program> plainer;
  for (const auto& change : *changes) {
    Slides all = window;
    for (Slide* slide : {&all.rows, &all.columns, &all.depth}) change(*slide);
    for (const Slides& next : {all,
                               {all.rows, window.columns, window.depth},
                               {window.rows, all.columns, window.depth},
                               {window.rows, window.columns, all.depth}}) {
      if (!seen.insert(next.ToWindow().SerializeAsString()).second) continue;
      if (absl::StatusOr<Program> changed = WithWindow(next, excerpt); changed.ok())
        plainer.push_back(*std::move(changed));
    }
  }
  return plainer;
}

}  // namespace zooparity
