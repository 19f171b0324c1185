#ifndef ZOOPARITY_MODELS_GRAPH_FORMULA_GRADIENT_H_
#define ZOOPARITY_MODELS_GRAPH_FORMULA_GRADIENT_H_

#include <optional>
#include <string>

namespace zooparity {

// The formula for the gradient of one of a formula's `inputs`. It has the gradient of the result as
// one more input, after those. There is none if the result is flat in that input, as a comparison
// is. At a corner it follows PyTorch: abs has the slope 0, and max and min share theirs.
std::optional<std::string> GradientOfFormula(const std::string& formula, int inputs, int input);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_FORMULA_GRADIENT_H_
