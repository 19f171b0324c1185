#include <vector>

#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/layer_kernels.h"
#include "core/program/axis_map.h"
#include "core/recording/layout.h"

namespace zooparity::cudnn {
namespace {

// Also if it leaves out the input's last positions.
bool IsIdentity(const AxisMap& map) {
  for (int64_t i = 0; i < std::ssize(map); ++i) {
    if (map[i].size() != 1 || map[i][0].source != i || map[i][0].weight != 1) return false;
  }
  return true;
}

absl::Status Resample(KernelBuilder& kernel) {
  kernel.Name("cuda:resample");
  const Memory x = kernel.Input(0), y = kernel.Output(0, RowMajor(kernel.output_shape(0)));
  const Resampler resampler(kernel.problem().operation, Nchw(y.shape));
  Resampling resampling{};
  for (int index = 0; index < std::ssize(resampler.maps()); ++index) {
    const AxisTable table = ToTable(resampler.maps()[index]);
    std::vector<int32_t> starts = {0};
    starts.insert(starts.end(), table.ends().begin(), table.ends().end());
    Resampling::Axis& axis = resampling.axes[index];
    axis.length = table.ends_size();
    axis.input_stride = x.Strides()[index];
    if (IsIdentity(resampler.maps()[index])) continue;
    ASSIGN_OR_RETURN(axis.starts, kernel.Constant(starts));
    ASSIGN_OR_RETURN(axis.sources,
                     kernel.Constant<int32_t>({table.sources().begin(), table.sources().end()}));
    ASSIGN_OR_RETURN(axis.weights,
                     kernel.Constant<float>({table.weights().begin(), table.weights().end()}));
  }
  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    return CALL(LaunchResample, stream, resampling, x.Floats(buffers), y.Floats(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddResampling(Table& table) {
  table.Add(RESAMPLE, Resample);
  table.Add(RESAMPLE_BACKWARD, Resample);
}

}  // namespace zooparity::cudnn
