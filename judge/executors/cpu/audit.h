#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_AUDIT_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_AUDIT_H_

#include <vector>

#include "core/recording/recording.h"
#include "judge/bounds/assess.h"

namespace zooparity::audit {

class SharedSums;

struct Options {
  // Uses no screen.
  bool in_full = false;
  // As in v1.Comparison.
  bool strict_sums = false;
  // The caller has seen that they are, so they need not be read for it.
  bool inputs_are_finite = false;
  // Of this step of the recording. May be null.
  SharedSums* shared_sums = nullptr;
};

// With the rounding that the operation's kernel declared. `recording` must outlive it.
Evidence EvidenceOf(const Recording& recording, int index);

// One way to test an operation.
struct Method {
  bool is_screen;
  Algorithm algorithm;
  Rounding rounding;
};

// In the order in which they are tried: screens first, and within each kind the algorithm that the
// kernel declared before one that it may have used without saying so.
std::vector<Method> MethodsOf(const Manifest& manifest, int index, bool in_full);

// Judges each output of one operation against fp64 arithmetic on its own recorded inputs; causes
// come before their consequences. Runs on the calling thread alone, and may be called from many.
std::vector<Assessment> AuditOperation(const Recording& recording, int index,
                                       const Options& options = {});

// The same outputs, all left unchecked.
std::vector<Assessment> Unchecked(const Operation& operation);

// About the most memory that AuditOperation takes.
int64_t AuditBytes(const Program& program, const Operation& operation);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_AUDIT_H_
