#include "backends/onednn/benchdnn.h"

#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "backends/onednn/activation.h"
#include "backends/onednn/layouts.h"
#include "core/program/axis_map.h"
#include "core/program/program.h"
#include "core/recording/layout.h"

namespace zooparity::onednn {
namespace {

using Operands = std::map<int, Desc>;

std::string TagName(const Desc& desc) { return LayoutName(DimsOf(desc), LayoutOf(desc), "abcd"); }
std::string DimsName(const Desc& desc) { return ShapeName(DimsOf(desc)); }

// A pass has either the tensor or its gradient.
const Desc& Either(const Operands& operands, int tensor, int gradient) {
  return operands.at(operands.contains(tensor) ? tensor : gradient);
}
const Desc& Source(const Operands& operands) {
  return Either(operands, DNNL_ARG_SRC, DNNL_ARG_DIFF_SRC);
}
const Desc& Destination(const Operands& operands) {
  return Either(operands, DNNL_ARG_DST, DNNL_ARG_DIFF_DST);
}

std::string Direction(const Operands& operands) {
  if (operands.contains(DNNL_ARG_DIFF_SCALE)) return "--dir=BWD_DW";
  if (operands.contains(DNNL_ARG_DIFF_BIAS)) return "--dir=BWD_WB";
  if (operands.contains(DNNL_ARG_DIFF_WEIGHTS)) return "--dir=BWD_W";
  if (operands.contains(DNNL_ARG_DIFF_SRC)) return "--dir=BWD_D";
  return operands.contains(DNNL_ARG_BIAS) ? "--dir=FWD_B" : "--dir=FWD_D";
}

std::string Geometry(const Operation& operation, const Nchw& x, const Nchw& y) {
  const auto [rows, columns, depth] = Slides::Of(operation);
  const std::array<int64_t, 3> from = x.volume(), to = y.volume();
  const auto axis = [](char letter, const Slide& slide, int64_t in, int64_t out) {
    return absl::StrFormat(
        "i%1$c%2$do%1$c%3$dk%1$c%4$ds%1$c%5$d%6$sp%1$c%7$d", letter, in, out, slide.size,
        slide.stride,
        slide.dilation > 1 ? absl::StrFormat("d%c%d", letter, slide.dilation - 1) : "",
        slide.padding);
  };
  return (x.axes().size() == 5 ? axis('d', depth, from[0], to[0]) + "_" : "") +
         axis('h', rows, from[1], to[1]) + "_" + axis('w', columns, from[2], to[2]);
}

std::string PostOps(const Operation& operation) {
  std::vector<std::string> chain;
  if (operation.attributes().has_addend()) chain.emplace_back("sum");
  if (operation.attributes().has_activation()) {
    const Function function = FunctionOf(operation);
    chain.push_back(absl::StrFormat("%s:%g:%g", function.name, function.alpha, function.beta));
  }
  return chain.empty() ? "" : absl::StrCat("--attr-post-ops=", absl::StrJoin(chain, "+"), " ");
}

// With the layouts as they were asked for. The library's choice of kernel depends on that, even
// where an axis of length 1 makes two layouts the same.
std::string Weighted(const Operation& operation, Tag image_tag, const Operands& operands) {
  const Nchw x(DimsOf(Source(operands))), y(DimsOf(Destination(operands)));
  const bool dense = !operation.attributes().has_window(), is_3d = x.axes().size() == 5;
  const char* const tag = dense                    ? "ab"
                          : image_tag == Tag::any  ? "any"
                          : image_tag == Tag::nchw ? (is_3d ? "abcde" : "abcd")
                                                   : (is_3d ? "acdeb" : "acdb");
  const std::string common = absl::StrFormat(
      "%s --stag=%s --dtag=%s %smb%d_ic%doc%d", Direction(operands), tag, tag,
      GroupsOf(operation) > 1 ? absl::StrCat("g", GroupsOf(operation)) : "", x.n, x.c, y.c);
  return dense
             ? "--ip " + common
             : absl::StrCat("--conv ", PostOps(operation), common, "_", Geometry(operation, x, y));
}

std::string Pooling(const Operation& operation, const Operands& operands) {
  const Nchw x(DimsOf(Source(operands))), y(DimsOf(Destination(operands)));
  return absl::StrFormat("--pool %s --alg=%s --tag=%s mb%dic%d_%s", Direction(operands),
                         operands.contains(DNNL_ARG_WORKSPACE)      ? "max"
                         : operation.attributes().exclude_padding() ? "avg_np"
                                                                    : "avg_p",
                         TagName(Source(operands)), x.n, x.c, Geometry(operation, x, y));
}

std::string BatchNorm(const Operation& operation, const Operands& operands) {
  const Dims dims = DimsOf(Source(operands));
  const Nchw x(dims);
  return absl::StrFormat(
      "--bnorm %s%s --tag=%s mb%dic%d%s_eps%f",
      operation.opcode() == BATCH_NORM_INFERENCE || operation.opcode() == BATCH_NORM_RELU_INFERENCE
          ? "--dir=FWD_I --flags=GCH"
          : Direction(operands) + " --flags=CH",
      HasFusedRelu(operation) ? "R" : "", TagName(Source(operands)), x.n, x.c,
      dims.size() == 5   ? absl::StrCat("id", dims[2], "ih", dims[3], "iw", dims[4])
      : dims.size() == 4 ? absl::StrCat("ih", x.h, "iw", x.w)
                         : "",
      operation.attributes().epsilon());
}

std::string Eltwise(const Operation& operation, const Operands& operands) {
  const Function function = FunctionOf(operation);
  return absl::StrFormat("--eltwise %s --alg=%s --alpha=%g --beta=%g --tag=%s %s",
                         Direction(operands), function.name, function.alpha, function.beta,
                         TagName(Destination(operands)), DimsName(Destination(operands)));
}

std::string Normalization(const Lrn& lrn, const Operands& operands) {
  const Nchw x(DimsOf(Source(operands)));
  return absl::StrFormat("--lrn %s --alg=ACROSS --tag=%s mb%dic%d_ih%diw%d_ls%d_alpha%fbeta%fk%f",
                         Direction(operands), TagName(Source(operands)), x.n, x.c, x.h, x.w,
                         lrn.size(), lrn.alpha(), lrn.beta(), lrn.bias());
}

std::string Resampling(const Operands& operands, bool is_nearest) {
  const Nchw x(DimsOf(Source(operands))), y(DimsOf(Destination(operands)));
  return absl::StrFormat("--resampling %s --alg=%s --tag=%s mb%dic%d_ih%diw%d_oh%dow%d",
                         Direction(operands), is_nearest ? "nearest" : "linear",
                         TagName(Source(operands)), x.n, x.c, x.h, x.w, y.h, y.w);
}

// For sum and concat.
std::string Joined(const Problem& problem, const Operands& operands,
                   std::string (*name)(const Desc&)) {
  std::vector<std::string> names;
  names.reserve(problem.inputs.size());
  for (int i = 0; i < std::ssize(problem.inputs); ++i)
    names.push_back(name(operands.at(DNNL_ARG_MULTIPLE_SRC + i)));
  return absl::StrJoin(names, ":");
}

std::string Sum(const Problem& problem, const Operands& operands) {
  const std::vector<std::string> types(problem.inputs.size(), TypeName(problem.inputs[0].type));
  return absl::StrFormat("--sum --sdt=%s --stag=%s --dtag=%s --scales=%s %s",
                         absl::StrJoin(types, ":"), Joined(problem, operands, TagName),
                         TagName(Destination(operands)),
                         absl::StrJoin(problem.operation.attributes().coefficients(), ":"),
                         DimsName(Destination(operands)));
}

std::string LayerNorm(Opcode opcode, const std::string& tag, const std::string& dims) {
  return absl::StrFormat("--lnorm --dir=%s --flags=%s --tag=%s %s",
                         opcode == LAYER_NORM || opcode == RMS_NORM ? "FWD_D" : "BWD_DW",
                         opcode == RMS_NORM || opcode == RMS_NORM_BACKWARD ? "CM" : "CH", tag,
                         dims);
}

std::string WithoutTypes(const Problem& problem, Tag image_tag, const Operands& operands) {
  const Operation& operation = problem.operation;
  const std::string tag = TagName(Destination(operands)), dims = DimsName(Destination(operands));
  switch (operation.opcode()) {
    case BATCH_NORM_TRAINING:
    case BATCH_NORM_INFERENCE:
    case BATCH_NORM_BACKWARD:
    case BATCH_NORM_RELU_TRAINING:
    case BATCH_NORM_RELU_INFERENCE:
    case BATCH_NORM_RELU_BACKWARD:
      return BatchNorm(operation, operands);
    case LAYER_NORM:
    case LAYER_NORM_BACKWARD:
    case RMS_NORM:
    case RMS_NORM_BACKWARD:
      return LayerNorm(operation.opcode(), tag, dims);
    case RELU:
    case RELU_BACKWARD:
    case ACTIVATION:
    case ACTIVATION_BACKWARD:
      return Eltwise(operation, operands);
    case MULTIPLY:
    case BROADCAST_ADD:
      return absl::StrFormat("--binary --alg=%s --stag=%s:%s --dtag=%s %s:%s",
                             operation.opcode() == MULTIPLY ? "mul" : "add", tag,
                             TagName(operands.at(DNNL_ARG_SRC_1)), tag, dims,
                             DimsName(operands.at(DNNL_ARG_SRC_1)));
    case REDUCE_SUM:
      return absl::StrFormat("--reduction --alg=sum --stag=%s --dtag=%s %s:%s",
                             TagName(Source(operands)), tag, DimsName(Source(operands)), dims);
    case MATRIX_PRODUCT:
      return absl::StrFormat("--matmul --stag=%s --wtag=%s --dtag=abc %s:%s",
                             TagName(Source(operands)), TagName(operands.at(DNNL_ARG_WEIGHTS)),
                             DimsName(Source(operands)), DimsName(operands.at(DNNL_ARG_WEIGHTS)));
    case LRN:
    case LRN_BACKWARD:
      return Normalization(operation.attributes().lrn(), operands);
    case RESAMPLE:
    case RESAMPLE_BACKWARD:
      return Resampling(operands, IsUnweighted(operation));
    case SOFTMAX:
    case SOFTMAX_BACKWARD:
      return absl::StrFormat("--softmax %s --alg=SOFTMAX --axis=1 %s", Direction(operands), dims);
    case MAX_POOL:
    case MAX_POOL_BACKWARD:
    case AVERAGE_POOL:
    case AVERAGE_POOL_BACKWARD:
      return Pooling(operation, operands);
    case CAST:
      return absl::StrFormat("--reorder --stag=%s --dtag=%s %s", tag, tag, dims);
    case WEIGHTED_SUM:
      return Sum(problem, operands);
    case CONCAT:
      return absl::StrFormat("--concat --axis=1 --stag=%s --dtag=%s %s",
                             Joined(problem, operands, TagName), tag,
                             Joined(problem, operands, DimsName));
    case SLICE:
    case RESHAPE:
    case TRANSPOSE:
      return absl::StrFormat("--reorder --stag=%s --dtag=%s %s", TagName(Source(operands)), tag,
                             dims);
    case CROSS_ENTROPY:
    case CROSS_ENTROPY_BACKWARD:
    case LOG_SOFTMAX:
    case LOG_SOFTMAX_BACKWARD:
      return absl::StrFormat("--softmax %s --alg=LOGSOFTMAX --axis=1 %s", Direction(operands),
                             dims);
    case CONVOLUTION:
    case CONVOLUTION_BACKWARD_DATA:
    case CONVOLUTION_BACKWARD_WEIGHTS:
    case FUSED_CONVOLUTION:
    case DENSE:
    case DENSE_BACKWARD_DATA:
    case DENSE_BACKWARD_WEIGHTS:
      return Weighted(operation, image_tag, operands);
    default:
      return "";
  }
}

// Each driver has its own words for them. The default is fp32.
std::string Types(const Problem& problem, const std::string& driver) {
  if (!IsNarrow(problem.inputs[0].type) && !IsNarrow(problem.output_types[0])) return "";
  const std::string from = TypeName(problem.inputs[0].type), to = TypeName(problem.output_types[0]);
  if (driver == "--sum") return " --ddt=" + to;
  if (driver == "--binary") return absl::StrCat(" --sdt=", from, ":", from, " --ddt=", to);
  if (driver == "--reorder" || driver == "--concat")
    return absl::StrCat(" --sdt=", from, " --ddt=", to);
  return " --dt=" + to;
}

}  // namespace

std::string BenchdnnPrefix(const std::string& isa, int threads) {
  return absl::StrCat(isa == "auto" ? "" : "ONEDNN_MAX_CPU_ISA=" + absl::AsciiStrToUpper(isa) + " ",
                      "OMP_NUM_THREADS=", threads, " benchdnn ");
}

std::string BenchdnnArguments(const Problem& problem, Tag image_tag, const Operands& operands) {
  std::string arguments = WithoutTypes(problem, image_tag, operands);
  if (arguments.empty()) return arguments;
  const size_t end_of_driver = arguments.find(' ');
  return arguments.insert(end_of_driver, Types(problem, arguments.substr(0, end_of_driver)));
}

}  // namespace zooparity::onednn
