#ifndef ZOOPARITY_BACKENDS_FAULTS_FAULT_KIND_H_
#define ZOOPARITY_BACKENDS_FAULTS_FAULT_KIND_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/faults/strike.h"
#include "core/program/program.h"

namespace zooparity {

// One output of one operation.
struct Place {
  const Operation& operation() const { return program->operations(index); }
  TensorId id() const { return operation().outputs(output); }
  const Tensor& tensor() const { return program->tensors(id()); }
  Shape shape() const { return ShapeOf(tensor()); }

  const Program* program;
  int index;
  int output;
};

// A way in which real libraries have failed. docs/guides/faults.md lists them.
struct FaultKind {
  // What the injector has to arrange besides the strike itself.
  enum class Needs { kNothing, kPreviousOutput, kWorkspace };

  std::vector<Place> PlacesIn(const Program& program) const;

  std::string name;
  bool (*fits)(const Place&);
  // Runs in place of the kernel.
  absl::Status (*strike)(const Strike&);
  // 0 if it takes none.
  double default_factor = 0;
  Needs needs = Needs::kNothing;
  // If set, it runs in place of each kernel that reads what the strike produced.
  absl::Status (*in_consumer)(const Strike&, int input) = nullptr;
  // Harmless, unless the side is strict.
  bool only_reads = false;
};

const std::vector<FaultKind>& FaultKinds();

// An unknown name is refused with the list of known ones.
absl::StatusOr<const FaultKind*> FindFaultKind(const std::string& name);

inline bool Anywhere(const Place& /*place*/) { return true; }

// The two halves of FaultKinds.
std::vector<FaultKind> ArithmeticFaults();
std::vector<FaultKind> ExecutionFaults();

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_FAULTS_FAULT_KIND_H_
