#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_EXECUTOR_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_EXECUTOR_H_

#include <utility>
#include <vector>

#include "judge/executors/gpu/bands.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/fields.h"
#include "judge/executors/gpu/sums.h"
#include "judge/rules/primitives.h"

namespace zooparity::gpu_audit {

// The primitives of judge/rules/primitives.h, for one operation. Each only adds kernels to a chain.
class GpuExecutor {
 public:
  using Operand = gpu_audit::Operand;
  using Samples = Parts<double>;
  using Surveyed = audit::SurveyWith<Samples>;
  using Bands = Parts<BandSum>;
  static constexpr bool kIsHost = false;

  // `evidence` must outlive it.
  GpuExecutor(const Chain& chain, const audit::EvidenceOn<Operand>& evidence)
      : chain_(chain), evidence_(evidence) {}

  // What a rule has expected; nothing unless every output can be tested here.
  std::vector<Check> checks() const {
    return is_able_ && checks_.size() == evidence_.outputs.size() ? checks_ : std::vector<Check>();
  }

  // Arrays.

  template <typename Kernel>
  void ForEach(int64_t count, const Kernel& kernel) {
    chain_.ForEach(count, kernel);
  }
  void* Scratch(size_t bytes) { return chain_.Scratch<std::byte>(static_cast<int64_t>(bytes)); }
  template <typename Value>
  const Value* Constant(const std::vector<Value>& values) {
    return chain_.Constant(values);
  }
  static Table Elements(const Operand& operand) { return TableOf(operand); }

  // Operands.

  static Strided<const double> Array(const double* values, const Nchw& shape) {
    return {values, shape, {shape.c * shape.pixels(), shape.pixels(), shape.w, 1}, DATA_TYPE_F64};
  }
  static Operand ByChannel(const Operand& vector) {
    return Operand::ChannelsLast(vector.values(), Nchw({1, vector.size()}), vector.type());
  }
  static Operand AsRows(const Operand& batch, bool transposed) {
    const Shape lengths = batch.shape().axes();
    const int of_rows = transposed ? 2 : 1, of_columns = transposed ? 1 : 2;
    const int64_t stride = batch.strides()[of_rows];
    return {batch.values(),
            Nchw({lengths[of_rows], lengths[of_columns]}),
            {stride, batch.strides()[of_columns], stride, stride},
            batch.type()};
  }
  template <typename Term>
  Operand Stored(DataType type, const FramedTerms<Term>& terms) {
    return Store<float>(chain_, terms.frame.whole, type, terms.term);
  }
  template <typename Field>
  Strided<int> StoredIndices(const Nchw& shape, Field field) {
    return Store<int>(chain_, shape, DATA_TYPE_I32, ExactPart<Field>{field});
  }

  // Maps.

  template <typename Function, typename... Others>
  auto Elementwise(Function function, const Operand& first, const Strided<Others>&... others) {
    return MapIn<BoundedValue>(Frame::ByChannels(first.shape()), function, first, others...);
  }

  template <typename Function>
  Mapped<BoundedValue, Function, ColumnReader> SideBySide(const std::vector<Operand>& operands,
                                                          int64_t first, Function function) {
    std::vector<Column> columns;
    for (const Operand& x : operands) {
      for (int64_t c = 0; c < x.shape().c; ++c)
        columns.push_back({x.values() + c * x.strides()[1], x.strides()[3]});
    }
    return {std::tuple(ColumnReader{Constant(columns) + first}), function};
  }

  template <typename Step, typename Finish, typename... Inputs>
  Folded<Step, Finish, Reader<Inputs>...> OverWindows(const audit::Windowing& windowing,
                                                      audit::Direction direction, audit::Pair start,
                                                      Step step, Finish finish,
                                                      const Strided<Inputs>&... inputs) {
    const Frame frame = Frame::ByChannels(windowing.From(direction));
    return {std::tuple(Reader<Inputs>(chain_, frame, inputs)...),
            WindowsOf(windowing),
            direction,
            static_cast<int>(windowing.To(direction).pixels()),
            static_cast<int>(frame.whole.pixels()),
            start,
            step,
            finish};
  }

  template <typename Code>
  Interpreter<Code> Interpreted(const std::vector<Operand>& operands, int depth, Code code) {
    return {ReadersOf(Frame::ByChannels(operands[0].shape()), operands, depth), code};
  }

  FramedTerms<Reader<float>> Terms(const Nchw& kept, const Operand& operand) {
    const Frame frame{operand.shape(), kept};
    return {frame, Reader<float>(chain_, frame, operand)};
  }

  template <typename Function, typename... Others>
  FramedTerms<Mapped<double, Function, Reader<float>, Reader<Others>...>> Terms(
      const Nchw& kept, Function function, const Operand& first, const Strided<Others>&... others) {
    const Frame frame{first.shape(), kept};
    return {frame, MapIn<double>(frame, function, first, others...)};
  }

  template <typename Code>
  FramedTerms<ExactPart<Interpreter<Code>>> InterpretedTerms(const Nchw& kept,
                                                             const std::vector<Operand>& operands,
                                                             int depth, Code code) {
    const Frame frame{operands[0].shape(), kept};
    return {frame, {{ReadersOf(frame, operands, depth), code}}};
  }

  // Reductions.

  template <typename Term>
  Surveyed Survey(const FramedTerms<Term>& terms) {
    const Grid grid = terms.frame.grid();
    const int rows = grid.spans * grid.span;
    return {grid.columns, rows, gpu_audit::Survey(chain_, grid, terms.term),
            SamplesOf(chain_, rows, grid.columns, terms.term)};
  }
  template <typename Term>
  const double* CountRuns(const FramedTerms<Term>& terms, const double* tolerances) {
    return gpu_audit::CountRuns(chain_, terms.frame.grid(), terms.term, tolerances);
  }
  template <typename Function>
  Samples Sample(int64_t count, int64_t terms, Function function) {
    return SamplesOf(chain_, static_cast<int>(terms), static_cast<int>(count),
                     Swapped<Function>{function});
  }
  const double* LargestIn(Samples samples) { return gpu_audit::LargestIn(chain_, samples); }
  const audit::EqualPairs* PairsIn(Samples samples, const double* tolerances) {
    return gpu_audit::PairsIn(chain_, samples, tolerances);
  }
  const audit::Plane* Planes(const Operand& operand) { return PlanesOf(chain_, TableOf(operand)); }
  // Operations run side by side here, so none waits for another's sums.
  template <typename Compute>
  static const BoundedValue* Shared(audit::SumOf /*what*/, const std::vector<Operand>& /*operands*/,
                                    const Nchw& /*kept*/, const audit::Rounding& /*rounding*/,
                                    const Compute& compute) {
    return compute();
  }

  // Matrix products.

  static ProductSums Products(const Operand& a, const Operand& b, bool transpose_a,
                              bool transpose_b) {
    return {TableOf(a), TableOf(b), transpose_a, transpose_b};
  }
  Bands SumBands(const Operand& image, const BandSum* weights) {
    return gpu_audit::SumBands(chain_, TableOf(image), weights);
  }
  Bands SumFilters(const Operand& filters, audit::FilterAxis axis, const BandSum* weights) {
    return gpu_audit::SumFilters(chain_, TableOf(filters), axis, weights);
  }
  Bands Convolve(const Operand& image, Bands filters, const audit::Windowing& windowing,
                 audit::Direction direction) {
    const Nchw& result = windowing.To(direction);
    return gpu_audit::Convolve(chain_, TableOf(image), filters, WindowsOf(windowing), direction,
                               static_cast<int>(result.n * result.pixels()));
  }
  const audit::BandGradient* Correlate(const Operand& x, Bands dy,
                                       const audit::Windowing& windowing) {
    return gpu_audit::Correlate(chain_, TableOf(x), dy, WindowsOf(windowing));
  }

  // Expectations.

  template <typename Field>
  void Expect(int output, Limits limits, Field field) {
    checks_.push_back(
        CheckTable(chain_, output, TableOf(evidence_.outputs[output]), limits, field));
  }
  template <typename Function>
  void ExpectAt(int output, Limits limits, Function function) {
    checks_.push_back(
        CheckByCoordinates(chain_, output, TableOf(evidence_.outputs[output]), limits, function));
  }
  template <typename Function>
  void ExpectBands(const audit::Banding& banding, Bands own, Function function) {
    checks_.push_back(CheckBands(chain_, banding, own, function));
  }
  // Headroom only excuses a failure, and the host decides those.
  template <typename Function>
  static void AllowHeadroom(int64_t /*count*/, const Function& /*function*/) {}

 private:
  template <typename Value, typename Function, typename... Inputs>
  Mapped<Value, Function, Reader<Inputs>...> MapIn(const Frame& frame, Function function,
                                                   const Strided<Inputs>&... inputs) {
    return {std::tuple(Reader<Inputs>(chain_, frame, inputs)...), function};
  }

  const Reader<float>* ReadersOf(const Frame& frame, const std::vector<Operand>& operands,
                                 int depth) {
    is_able_ &= depth <= ElementStack::kDepth;
    std::vector<Reader<float>> readers;
    readers.reserve(operands.size());
    for (const Operand& operand : operands) readers.emplace_back(chain_, frame, operand);
    return Constant(readers);
  }

  Chain chain_;
  const audit::EvidenceOn<Operand>& evidence_;
  std::vector<Check> checks_;
  bool is_able_ = true;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_EXECUTOR_H_
