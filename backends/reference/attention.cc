#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "backends/reference/families.h"
#include "core/program/operations.h"

namespace zooparity::reference {
namespace {

// One query of one head of one sample.
struct Row {
  Row(const Call& call, int64_t index) {
    const Nchw& query = call.inputs[0].shape;
    n = index / query.h / query.c;
    head = index / query.h % query.c;
    position = index % query.h;
  }

  // Its features in `own`, with those of one key in `other`.
  template <typename Own>
  double Dot(const Own& own, const Input& other, int64_t key) const {
    double sum = 0;
    for (int64_t k = 0; k < own.shape.w; ++k)
      sum += own(n, head, position, k) * other(n, head, key, k);
    return sum;
  }

  int64_t n, head, position;
};

// The element of a mask or of dropout's factors, if the operation has that input.
double At(const Call& call, Role role, const Row& row, int64_t key, double otherwise) {
  const std::optional<int> input = FindInput(call.operation, role);
  if (!input) return otherwise;
  const Input& each = call.inputs[*input];
  const Nchw& its = each.shape;
  return each(row.n % its.n, row.head % its.c, row.position % its.h, key % its.w);
}

std::vector<double> Scores(const Call& call, const Row& row) {
  const Input &query = call.inputs[0], &key = call.inputs[1];
  std::vector<double> scores(key.shape.h);
  for (int64_t j = 0; j < key.shape.h; ++j) {
    scores[j] = call.operation.attributes().coefficients(0) * row.Dot(query, key, j) +
                At(call, Role::kMask, row, j, 0);
  }
  return scores;
}

void Forward(const Call& call) {
  const Input& value = call.inputs[2];
  const Output& y = call.outputs[0];
#pragma omp parallel for
  for (int64_t index = 0; index < y.size() / y.shape.w; ++index) {
    const Row row(call, index);
    const std::vector<double> scores = Scores(call, row);
    const double largest = std::ranges::max(scores);
    if (largest == -INFINITY) continue;
    double sum = 0;
    for (const double score : scores) sum += std::exp(score - largest);
    if (call.outputs.size() > 1) call.outputs[1][index] = largest + std::log(sum);
    for (int64_t j = 0; j < value.shape.h; ++j) {
      const double weight =
          std::exp(scores[j] - largest) / sum * At(call, Role::kDropout, row, j, 1);
      for (int64_t k = 0; k < y.shape.w; ++k)
        y(row.n, row.head, row.position, k) += weight * value(row.n, row.head, j, k);
    }
  }
}

void AddGradientsOf(const Call& call, int64_t index) {
  const Input &query = call.inputs[0], &key = call.inputs[1], &value = call.inputs[2],
              &y = call.inputs[3], &log_sum = call.inputs[4], &dy = call.inputs[5];
  const Output &dquery = call.outputs[0], &dkey = call.outputs[1], &dvalue = call.outputs[2];
  const Row row(call, index);
  const auto [n, head, position] = row;
  const std::vector<double> scores = Scores(call, row);
  const double offset = row.Dot(dy, y, position);
  for (int64_t j = 0; j < key.shape.h; ++j) {
    const double weight = std::exp(scores[j] - log_sum[index]),
                 kept = At(call, Role::kDropout, row, j, 1),
                 dscore = call.operation.attributes().coefficients(0) * weight *
                          (kept * row.Dot(dy, value, j) - offset);
    for (int64_t k = 0; k < value.shape.w; ++k)
      dvalue(n, head, j, k) += weight * kept * dy(n, head, position, k);
    for (int64_t k = 0; k < key.shape.w; ++k) {
      dquery(n, head, position, k) += dscore * key(n, head, j, k);
      dkey(n, head, j, k) += dscore * query(n, head, position, k);
    }
  }
}

void Backward(const Call& call) {
  const Nchw& query = call.inputs[0].shape;
#pragma omp parallel for
  for (int64_t head = 0; head < query.n * query.c; ++head) {
    for (int64_t position = 0; position < query.h; ++position)
      AddGradientsOf(call, head * query.h + position);
  }
}

}  // namespace

void AddAttention(Table& table) {
  table.Add(ATTENTION, Forward);
  table.Add(ATTENTION_BACKWARD, Backward);
}

}  // namespace zooparity::reference
