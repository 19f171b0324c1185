#ifndef ZOOPARITY_TESTS_SUPPORT_RECORDED_OPERATION_H_
#define ZOOPARITY_TESTS_SUPPORT_RECORDED_OPERATION_H_

#include <algorithm>
#include <optional>
#include <vector>

#include "core/program/formats.h"
#include "core/program/operations.h"
#include "core/recording/fingerprint.h"
#include "core/recording/layout.h"
#include "core/recording/recording.h"
#include "judge/executors/cpu/audit.h"
#include "tests/support/one_operation.h"

namespace zooparity {

// The type of all floats, and Implementation.narrow_roundings.
struct Storage {
  DataType type = DATA_TYPE_F32;
  int narrow_roundings = 0;
};

// A recording of one operation, whose tensors a test writes as a side would. They start as
// zeros.
class RecordedOperation {
 public:
  RecordedOperation(Opcode opcode, const std::vector<Shape>& inputs,
                    const std::vector<Shape>& outputs, const Attributes& attributes = {},
                    Storage storage = {})
      : recording_(Recording::Create(ManifestOf(OneOperation(opcode, AsOperands(inputs),
                                                             AsOperands(outputs), attributes),
                                                storage))
                       .value()) {
    for (TensorId id = 0; id < recording_.program().tensors_size(); ++id) NoteFingerprint(id);
  }

  const Recording& recording() const { return recording_; }
  const Operation& operation() const { return recording_.program().operations(0); }

  template <typename Number>
  void Write(TensorId id, const std::vector<Number>& values) {
    recording_.View(id).Write(Values(values.begin(), values.end()));
    NoteFingerprint(id);
  }
  // Writes the first tensors, in their order.
  void WriteAll(const std::vector<std::vector<float>>& tensors) {
    for (TensorId id = 0; id < std::ssize(tensors); ++id) Write(id, tensors[id]);
  }

  // In the order of the outputs.
  std::vector<audit::Assessment> Audit(const audit::Options& options = {}) const {
    std::vector<audit::Assessment> assessments = audit::AuditOperation(recording_, 0, options);
    std::ranges::sort(assessments, {}, &audit::Assessment::output);
    return assessments;
  }

 private:
  static std::vector<TestOperand> AsOperands(const std::vector<Shape>& shapes) {
    std::vector<TestOperand> operands;
    operands.reserve(shapes.size());
    for (const Shape& shape : shapes) operands.push_back({shape});
    return operands;
  }

  static Manifest ManifestOf(Program program, Storage storage) {
    for (Tensor& tensor : *program.mutable_tensors()) tensor.set_type(storage.type);
    if (const std::optional<int> labels = FindInput(program.operations(0), Role::kLabels))
      program.mutable_tensors(*labels)->set_type(DATA_TYPE_I32);
    std::vector<Layout> layouts;
    for (const Tensor& tensor : program.tensors()) layouts.push_back(RowMajor(ShapeOf(tensor)));
    Manifest manifest;
    *manifest.mutable_program() = program;
    manifest.mutable_program()->set_format_version(kProgramFormatVersion);
    *manifest.mutable_plan() = PlaceBuffers(program, layouts);
    manifest.mutable_plan()->set_allows_infinities(true);
    Implementation& implementation = *manifest.mutable_plan()->add_implementations();
    *implementation.mutable_formats() = FormatsOf(FormatOf(storage.type).precision);
    implementation.set_narrow_roundings(storage.narrow_roundings);
    return manifest;
  }

  void NoteFingerprint(TensorId id) {
    recording_.fingerprints()[id] =
        Fingerprint(recording_.Buffer(id).data(), recording_.Buffer(id).size());
  }

  Recording recording_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_RECORDED_OPERATION_H_
