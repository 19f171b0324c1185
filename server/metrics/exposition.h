#ifndef ZOOPARITY_SERVER_METRICS_EXPOSITION_H_
#define ZOOPARITY_SERVER_METRICS_EXPOSITION_H_

#include <prometheus/metric_family.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace zooparity {

struct Metric {
  const char* name;
  // A name that ends in _total is a counter's, and any other a gauge's.
  const char* help;
};

// One with an empty value is left out. A long value is cut, and stays distinct from others.
using Labels = std::vector<std::pair<const char*, std::string>>;

// Series in Prometheus's text format. They are kept as text, which is a quarter of the size of the
// library's structures.
class Exposition {
 public:
  // `metric` must outlive it.
  void Add(const Metric& metric, const Labels& labels, double value);

  size_t series() const { return series_; }

  // The format wants all the series of one metric together.
  static std::string Join(const std::vector<const Exposition*>& parts);

 private:
  std::map<const Metric*, std::string> lines_;
  size_t series_ = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_EXPOSITION_H_
