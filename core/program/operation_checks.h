#ifndef ZOOPARITY_CORE_PROGRAM_OPERATION_CHECKS_H_
#define ZOOPARITY_CORE_PROGRAM_OPERATION_CHECKS_H_

#include <string>

#include "core/program/operations.h"

// The functions that the rows of the table of operations point to.

namespace zooparity::operation_checks {

bool AlwaysFits(const Operands& operands);
bool ConvolutionFits(const Operands& operands);
bool PoolingFits(const Operands& operands);
bool ActivationFits(const Operands& operands);
bool LrnFits(const Operands& operands);
bool MatricesFit(const Operands& operands);
bool AttentionFits(const Operands& operands);
bool FormulaFits(const Operands& operands);
bool NormalizationFits(const Operands& operands);
bool PermutationFits(const Operands& operands);
bool TablesFit(const Operands& operands);
bool ConcatFits(const Operands& operands);
bool SliceFits(const Operands& operands);
bool ReshapeFits(const Operands& operands);
bool FoldFits(const Operands& operands);
bool HasCoefficientForEachInput(const Operands& operands);
// Every operand has the axes of the first, with length 1 along any of them.
bool AllBroadcast(const Operands& operands);

double CostByElement(const Operands& operands);
double CostOfFilters(const Operands& operands);
double CostOfMatrices(const Operands& operands);
double CostOfAttention(const Operands& operands);
double CostAsStated(const Operands& operands);

// The channels of a grouped convolution cannot be cut freely.
std::string RespellGrouped(const Operands& operands, std::string axes);
// An operation that moves elements about can be cut only along the axes that it leaves alone.
std::string RespellMovement(const Operands& operands, std::string axes);

}  // namespace zooparity::operation_checks

#endif  // ZOOPARITY_CORE_PROGRAM_OPERATION_CHECKS_H_
