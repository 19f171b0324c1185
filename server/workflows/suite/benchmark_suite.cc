#include "server/workflows/suite/suite.h"
#include "models/zoo/zoo.h"

namespace zooparity::cli {

Suite BenchmarkSuite() {
  Suite suite{.name = "zoo-1"};
  for (const ZooModel& model : Zoo()) {
    v1::Comparison& request = suite.cases.emplace_back();
    request.set_suite(suite.name);
    request.set_case_name(model.name);
    request.set_model(model.name);
    for (const char* side : {"onednn", "cudnn", "cudnn:math=tf32"}) request.add_backends(side);
    request.set_seed(1);
    request.set_batch(4);
    // The repeats show whether a side gives the same bits, and time a step that is warm.
    request.set_repeat(3);
  }
  return suite;
}

}  // namespace zooparity::cli
