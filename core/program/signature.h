#ifndef ZOOPARITY_CORE_PROGRAM_SIGNATURE_H_
#define ZOOPARITY_CORE_PROGRAM_SIGNATURE_H_

#include <string>
#include <vector>

#include "zooparity/program.pb.h"

// What each operation asks of its operands. Their indices must be in range.

namespace zooparity {

// One letter for each axis of each operand; axes of one letter have one length.
//   n     batch                c, k  input and output channels
//   h, w  the input's size     r, s  the window's size           p, q  the output's size
//   1     length 1             .     any length, which stays as it is
// A capital stands for the length of its small letter, or 1.
struct Signature {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // Such as a bias, or its gradient: it may follow the others.
  std::string optional_input;
  std::string optional_output;
  // Any number of inputs, all alike.
  bool variadic = false;
};

// Empty for an unknown opcode.
Signature SignatureOf(const Program& program, const Operation& operation);

// What letters cannot say. The operands fit the signature.
bool HasConsistentAttributes(const Program& program, const Operation& operation);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_SIGNATURE_H_
