#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_EXECUTOR_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_EXECUTOR_H_

#include <optional>
#include <utility>
#include <vector>

#include "judge/executors/gpu/bands.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/fields.h"
#include "judge/executors/gpu/products.h"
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

  // Arrays of this size keep a GPU busy.
  static constexpr int64_t kElementsAtOnce = 1 << 23;

  // `evidence` must outlive it. `narrow_sums` is by output.
  GpuExecutor(const Chain& chain, const audit::EvidenceOn<Operand>& evidence,
              std::vector<audit::NarrowSums> narrow_sums)
      : chain_(chain), evidence_(evidence), narrow_sums_(std::move(narrow_sums)) {}

  // What a rule has expected; nothing unless every output can be tested here.
  std::vector<Check> checks() const {
    return is_able_ && checks_.size() == evidence_.outputs.size() ? checks_ : std::vector<Check>();
  }

  // For what plans its own checks. A copy of the chain goes on after all that was added so far.
  const Chain& chain() const { return chain_; }
  bool is_able() const { return is_able_; }
  void Decline() { is_able_ = false; }

  // Arrays.

  template <typename Kernel>
  void ForEach(int64_t count, const Kernel& kernel) {
    chain_.ForEach(count, kernel);
  }
  template <typename Kernel>
  void ForEachIn(int64_t rows, int64_t columns, const Kernel& kernel) {
    chain_.ForEach(rows * columns, ByRows<Kernel>{static_cast<int>(columns), kernel});
  }
  audit::Occurrences OccurrencesIn(const Operand& indices, int64_t rows) {
    // Each thread reads all the indices.
    constexpr double kMostComparisons = 0x1p36;
    is_able_ &= static_cast<double>(rows + indices.size()) * static_cast<double>(indices.size()) <=
                kMostComparisons;
    return is_able_ ? gpu_audit::OccurrencesIn(chain_, TableOf(indices), rows)
                    : gpu_audit::OccurrencesIn(chain_, {}, rows);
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

  template <typename Part, typename Term, typename Finish>
  void ReduceRows(Part /*empty*/, int64_t rows, int64_t columns, Term term, Finish finish) {
    OverRows<Part>(chain_, rows, static_cast<int>(columns), term, finish);
  }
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

  ProductSums Products(const Operand& a, const Operand& b, bool transpose_a, bool transpose_b) {
    return products_ =
               gpu_audit::Products(chain_, TableOf(a), TableOf(b), transpose_a, transpose_b);
  }
  ProductSums TermsOfImage(const Operand& source, const Operand& filters,
                           const audit::Windowing& windowing, audit::Direction direction) {
    return products_ = gpu_audit::TermsOfImage(chain_, TableOf(source), TableOf(filters),
                                               WindowsOf(windowing), direction,
                                               TableOf(evidence_.outputs[0]));
  }
  const audit::FilterTerms* TermsOfFilters(const Operand& x, const Operand& dy, const Nchw& filters,
                                           const audit::Windowing& windowing) {
    return gpu_audit::TermsOfFilters(chain_, TableOf(x), TableOf(dy), static_cast<int>(filters.c),
                                     WindowsOf(windowing));
  }
  void Multiply(audit::Matrices left, bool is_left_transposed, audit::Matrices right,
                double* product, bool adds) {
    gpu_audit::Multiply(chain_, left, is_left_transposed, right, product, adds);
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
    const Allowance allowance = AllowanceFor(output);
    checks_.push_back(CheckTable(chain_, output, TableOf(evidence_.outputs[output]), limits,
                                 allowance, LookaheadFor(output), field));
  }
  template <typename Function>
  void ExpectAt(int output, Limits limits, Function function) {
    const Allowance allowance = AllowanceFor(output);
    checks_.push_back(CheckByCoordinates(chain_, output, TableOf(evidence_.outputs[output]), limits,
                                         allowance, LookaheadFor(output), function));
  }
  void ExpectFilters(const BoundedValue* expected, const audit::ChannelSurvey* dy,
                     bool are_independent) {
    const Allowance allowance = AllowanceFor(0);
    checks_.push_back(CheckFilters(chain_, TableOf(evidence_.outputs[0]), allowance, expected, dy,
                                   are_independent));
  }
  template <typename Function>
  void ExpectBands(const audit::Banding& banding, Bands own, Function function) {
    checks_.push_back(CheckBands(chain_, banding, own, function));
  }
  // Headroom only excuses a failure, and the host decides those.
  template <typename Function>
  static void AllowHeadroom(int64_t /*count*/, const Function& /*function*/) {}

 private:
  Allowance AllowanceFor(int output) {
    const Operand& result = evidence_.outputs[output];
    Allowance allowance{audit::Room(result.type()), narrow_sums_[output]};
    if (const std::optional<int> input = audit::InputOfTerms(evidence_.operation);
        input && allowance.sums.applies())
      allowance.terms = Survey(Terms(result.shape(), evidence_.inputs[*input])).sums;
    return allowance;
  }

  Lookahead LookaheadFor(int output) const {
    const Table result = TableOf(evidence_.outputs[output]);
    if (products_.values != nullptr && output == 0) return {result, products_.values};
    Lookahead lookahead(result, nullptr);
    for (const Operand& input : evidence_.inputs) lookahead.Add(TableOf(input), result);
    return lookahead;
  }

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
  std::vector<audit::NarrowSums> narrow_sums_;
  std::vector<Check> checks_;
  // Those of the first output, if it is a product.
  ProductSums products_{};
  bool is_able_ = true;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_EXECUTOR_H_
