#ifndef ZOOPARITY_TESTS_SUPPORT_ONE_OPERATION_H_
#define ZOOPARITY_TESTS_SUPPORT_ONE_OPERATION_H_

#include <string>
#include <vector>

#include "core/program/program.h"
#include "core/program/shape.h"

namespace zooparity {

struct TestOperand {
  Shape shape;
  DataType type = DATA_TYPE_F32;
};

// A program of one operation. Its tensors are the inputs, and then the outputs.
inline Program OneOperation(Opcode opcode, const std::vector<TestOperand>& inputs,
                            const std::vector<TestOperand>& outputs,
                            const Attributes& attributes = {}) {
  Program program;
  program.set_format_version(kProgramFormatVersion);
  Operation& operation = *program.add_operations();
  operation.set_opcode(opcode);
  *operation.mutable_attributes() = attributes;
  const auto add = [&](const TestOperand& operand, Origin origin) {
    Tensor& tensor = *program.add_tensors();
    tensor.set_name(std::to_string(program.tensors_size()));
    tensor.set_type(operand.type);
    tensor.set_origin(origin);
    tensor.mutable_shape()->Assign(operand.shape.begin(), operand.shape.end());
    return program.tensors_size() - 1;
  };
  for (const TestOperand& input : inputs) operation.add_inputs(add(input, ORIGIN_BATCH));
  for (const TestOperand& output : outputs) operation.add_outputs(add(output, ORIGIN_COMPUTED));
  return program;
}

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_ONE_OPERATION_H_
