// Runs one pass of a convolution with oneDNN alone, and compares it with plain loops. No worker,
// guard zone or bound of ours has a part in it: the operands are small integers, whose sums are
// exact. It takes an implementation's name, and then the arguments that a finding gives to
// benchdnn. It exits with 1 if the result is wrong or a buffer is overrun.
//
//     onednn_convolution jit:avx512_core --dir=BWD_W mb1_ic1oc1_id2od4kd6sd2pd5_ih1oh1kh1_iw1ow1kw1

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <map>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/onednn/api.h"

namespace zooparity::onednn {
namespace {

using Type = dnnl::memory::data_type;

struct Problem {
  explicit Problem(const std::vector<std::string>& arguments) {
    const std::regex flag("--([a-z]+)=(.*)"), number("([a-z]+)([0-9]+)");
    for (const std::string& argument : arguments) {
      if (std::smatch match; std::regex_match(argument, match, flag)) flags[match[1]] = match[2];
      if (argument.starts_with("--")) continue;
      for (std::sregex_iterator each(argument.begin(), argument.end(), number), end; each != end;
           ++each)
        numbers[(*each)[1]] = std::stoll((*each)[2]);
    }
    const int64_t groups = Number("g", 1);
    x = {Number("mb", 1), Number("ic", 1)};
    y = {x[0], Number("oc", 1)};
    weight = {groups, y[1] / groups, x[1] / groups};
    for (const std::string axis : {"d", "h", "w"}) {
      if (!numbers.contains("i" + axis)) continue;
      x.push_back(Number("i" + axis, 1));
      y.push_back(Number("o" + axis, 1));
      weight.push_back(Number("k" + axis, 1));
      strides.push_back(Number("s" + axis, 1));
      gaps.push_back(Number("d" + axis, 0));
      before.push_back(Number("p" + axis, 0));
      const int64_t span = (weight.back() - 1) * (gaps.back() + 1) + 1;
      after.push_back(
          std::max<int64_t>(0, (y.back() - 1) * strides.back() + span - x.back() - before.back()));
    }
  }

  int64_t Number(const std::string& name, int64_t usual) const {
    return numbers.contains(name) ? numbers.at(name) : usual;
  }

  Desc Images(const Dims& dims) const {
    const std::map<std::string, Tag> tags = {{"any", Tag::any},
                                             {"abcd", Tag::abcd},
                                             {"acdb", Tag::acdb},
                                             {"abcde", Tag::abcde},
                                             {"acdeb", Tag::acdeb}};
    return {dims, type(), tags.at(flags.at("stag"))};
  }
  Desc Filters() const { return {FilterDims(), type(), Tag::any}; }
  Desc Bias() const {
    return flags.at("dir").ends_with("B") ? Desc({y[1]}, Type::f32, Tag::a) : Desc();
  }
  Dims FilterDims() const { return {weight.begin() + (weight[0] == 1 ? 1 : 0), weight.end()}; }
  Type type() const { return flags.at("dt") == "bf16" ? Type::bf16 : Type::f32; }

  std::map<std::string, std::string> flags = {{"dir", "FWD_D"}, {"dt", "f32"}, {"stag", "any"}};
  std::map<std::string, int64_t> numbers;
  // `weight` begins with the groups.
  Dims x, y, weight, strides, gaps, before, after;
};

int64_t SizeOf(const Dims& dims, size_t first = 0) {
  int64_t size = 1;
  for (size_t axis = first; axis < dims.size(); ++axis) size *= dims[axis];
  return size;
}

// Calls visit(x, weight, y) with the row-major indices of each product.
template <typename Visit>
void ForEachProduct(const Problem& p, const Visit& visit) {
  const int64_t pixels = SizeOf(p.y, 2), taps = SizeOf(p.weight, 3), inputs = p.weight[2];
  for (int64_t y = 0; y < SizeOf(p.y); ++y) {
    const int64_t filter = y / pixels % p.y[1], sample = y / pixels / p.y[1];
    for (int64_t term = 0; term < inputs * taps; ++term) {
      int64_t x = sample * p.x[1] + filter / p.weight[1] * inputs + term / taps;
      bool is_inside = true;
      for (size_t axis = 0; axis < p.strides.size(); ++axis) {
        const int64_t place = y / SizeOf(p.y, axis + 3) % p.y[axis + 2],
                      tap = term / SizeOf(p.weight, axis + 4) % p.weight[axis + 3],
                      source = place * p.strides[axis] + tap * (p.gaps[axis] + 1) - p.before[axis];
        is_inside &= source >= 0 && source < p.x[axis + 2];
        x = x * p.x[axis + 2] + source;
      }
      if (is_inside) visit(x, filter * inputs * taps + term, y);
    }
  }
}

// Memory that is full of NaN, and goes on far past its end.
struct Guarded {
  static constexpr size_t kGuardBytes = 1 << 20;
  static constexpr uint8_t kUntouched = 0xff;

  explicit Guarded(const Desc& desc)
      : bytes(desc.get_size() + kGuardBytes, kUntouched), memory(desc, Cpu(), bytes.data()) {}

  bool IsOverrun() const {
    return std::count(bytes.end() - kGuardBytes, bytes.end(), kUntouched) != kGuardBytes;
  }

  std::vector<uint8_t> bytes;
  dnnl::memory memory;
};

struct Operand {
  Operand(const Dims& dims, int period) : dims(dims), values(SizeOf(dims)) {
    for (int i = 0; i < std::ssize(values); ++i) values[i] = static_cast<float>(i % period + 1);
  }

  dnnl::memory Plain() {
    Dims strides;
    for (size_t axis = 0; axis < dims.size(); ++axis) strides.push_back(SizeOf(dims, axis + 1));
    return {{dims, Type::f32, strides}, Cpu(), values.data()};
  }

  Dims dims;
  std::vector<float> values;
};

void Copy(dnnl::memory from, dnnl::memory to) {
  dnnl::stream stream(Cpu());
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
}

struct Argument {
  int name;
  Operand& operand;
};

// The last argument is the result, and comes with its exact values.
template <typename Primitive>
bool IsRight(Primitive primitive, const std::string& implementation,
             const std::vector<Argument>& arguments) {
  while (primitive.impl_info_str() != implementation) {
    if (!primitive.next_impl()) throw std::runtime_error(implementation + " is not on offer");
  }
  std::map<int, Guarded> buffers;
  std::unordered_map<int, dnnl::memory> memories;
  const auto allocate = [&](int name) {
    return memories[name] =
               buffers.try_emplace(name, primitive.query_md(dnnl::query::exec_arg_md, name))
                   .first->second.memory;
  };
  Copy(arguments[0].operand.Plain(), allocate(arguments[0].name));
  Copy(arguments[1].operand.Plain(), allocate(arguments[1].name));
  Operand &exact = arguments[2].operand, result = exact;
  const dnnl::memory written = allocate(arguments[2].name);
  for (const int name : {DNNL_ARG_SCRATCHPAD, DNNL_ARG_BIAS, DNNL_ARG_DIFF_BIAS}) allocate(name);
  std::fill_n(buffers.at(DNNL_ARG_BIAS).bytes.begin(),
              memories[DNNL_ARG_BIAS].get_desc().get_size(), 0);
  dnnl::stream stream(Cpu());
  dnnl::primitive(primitive.get()).execute(stream, memories);
  stream.wait();
  Copy(written, result.Plain());
  // This rounds them as the result is rounded.
  const dnnl::memory rounded(written.get_desc(), Cpu());
  Copy(exact.Plain(), rounded);
  Copy(rounded, exact.Plain());

  const auto [wrong, right] = std::ranges::mismatch(result.values, exact.values);
  if (wrong != result.values.end()) {
    std::cout << "element " << wrong - result.values.begin() << " is " << *wrong
              << " and should be " << *right << "\n";
  }
  const bool is_overrun =
      std::ranges::any_of(buffers, [](const auto& each) { return each.second.IsOverrun(); });
  if (is_overrun) std::cout << "it wrote past the end of a buffer\n";
  return wrong == result.values.end() && !is_overrun;
}

bool IsRight(const Problem& p, const std::string& implementation) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  Operand x(p.x, 3), weight(p.FilterDims(), 5), y(p.y, 2);
  const Desc from = p.Images(p.x), filters = p.Filters(), to = p.Images(p.y);
  const auto forward =
      Describe<dnnl::convolution_forward>(dnnl::prop_kind::forward_training, kDirect, from, filters,
                                          p.Bias(), to, p.strides, p.gaps, p.before, p.after);
  const std::string& pass = p.flags.at("dir");
  Operand& result = pass.starts_with("FWD") ? y : pass == "BWD_D" ? x : weight;
  std::ranges::fill(result.values, 0);
  ForEachProduct(p, [&](int64_t i, int64_t k, int64_t j) {
    if (&result == &y) y.values[j] += x.values[i] * weight.values[k];
    if (&result == &x) x.values[i] += y.values[j] * weight.values[k];
    if (&result == &weight) weight.values[k] += x.values[i] * y.values[j];
  });
  if (&result == &y) {
    return IsRight(forward, implementation,
                   {{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DST, y}});
  }
  if (&result == &x) {
    return IsRight(DescribeBackward<dnnl::convolution_backward_data>(
                       forward, kDirect, from, filters, to, p.strides, p.gaps, p.before, p.after),
                   implementation,
                   {{DNNL_ARG_DIFF_DST, y}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DIFF_SRC, x}});
  }
  return IsRight(
      DescribeBackward<dnnl::convolution_backward_weights>(
          forward, kDirect, from, filters, p.Bias(), to, p.strides, p.gaps, p.before, p.after),
      implementation, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_DST, y}, {DNNL_ARG_DIFF_WEIGHTS, weight}});
}

}  // namespace
}  // namespace zooparity::onednn

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw std::runtime_error("give an implementation, and benchdnn's arguments");
    const zooparity::onednn::Problem problem({argv + 2, argv + argc});
    if (!zooparity::onednn::IsRight(problem, argv[1])) return 1;
    std::cout << "right\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 2;
  }
}
