#ifndef ZOOPARITY_CORE_PROGRAM_PROGRAM_H_
#define ZOOPARITY_CORE_PROGRAM_PROGRAM_H_

#include <cstdint>
#include <string>
#include <tuple>

#include "core/program/formats.h"
#include "zooparity/program.pb.h"

namespace zooparity {

inline constexpr int kProgramFormatVersion = 1;

// An index into Program::tensors.
using TensorId = int;

// What identifies a tensor across sides: layer, phase and name.
using TensorKey = std::tuple<std::string, v1::Phase, std::string>;

TensorKey KeyOf(const Tensor& tensor);

// The tensor that a view is of; any other is its own.
TensorId BaseOf(const Program& program, TensorId id);

// No model may have a layer of this name.
inline constexpr const char* kLossLayer = "loss";

// The keys of the tensors of ORIGIN_BATCH.
TensorKey ImagesKey();
TensorKey LabelsKey();
// Holds 0 where a dropout layer drops, and elsewhere the factor that keeps the mean.
TensorKey MaskKey(const std::string& layer);
// For a seeded loss: the gradient of one of the model's outputs.
TensorKey OutputGradientKey(int output);

// That of its first output. Only batch norm's backward operation spans two phases.
v1::Phase PhaseOf(const Program& program, const Operation& operation);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_PROGRAM_H_
