#include "server/engine/request/fields.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"

namespace zooparity::cli {
namespace {

using Request = v1::Comparison;
using Texts = std::vector<std::string>;
using Setter = std::function<absl::Status(const Texts&, Request&)>;

template <typename Number>
Setter Set(void (Request::*set)(Number)) {
  return [set](const Texts& texts, Request& request) {
    ASSIGN_OR_RETURN(const Number number, ParseNumber<Number>(texts.front()));
    (request.*set)(number);
    return absl::OkStatus();
  };
}

Setter Set(void (Request::*set)(bool)) {
  return [set](const Texts& texts, Request& request) {
    const std::string word = absl::AsciiStrToLower(texts.front());
    bool on = word == "on";
    if (!on && word != "off" && !absl::SimpleAtob(word, &on))
      return Refusal("'", texts.front(), "' is neither true nor false");
    (request.*set)(on);
    return absl::OkStatus();
  };
}

// An unset shell variable must not quietly mean the default.
Setter Set(std::string* (Request::*text)()) {
  return [text](const Texts& texts, Request& request) {
    *(request.*text)() = texts.front();
    return texts.front().empty() ? Refusal("it is empty") : absl::OkStatus();
  };
}

Setter Set(google::protobuf::RepeatedPtrField<std::string>* (Request::*list)()) {
  return [list](const Texts& texts, Request& request) {
    (request.*list)()->Assign(texts.begin(), texts.end());
    return absl::OkStatus();
  };
}

Setter Set(google::protobuf::RepeatedField<double>* (Request::*list)()) {
  return [list](const Texts& texts, Request& request) {
    (request.*list)()->Clear();
    const std::string joined = absl::StrJoin(texts, ",");
    for (const absl::string_view text : absl::StrSplit(joined, ',', absl::SkipWhitespace())) {
      ASSIGN_OR_RETURN(const double number, ParseNumber<double>(absl::StripAsciiWhitespace(text)));
      (request.*list)()->Add(number);
    }
    return (request.*list)()->empty() ? Refusal("it is empty") : absl::OkStatus();
  };
}

template <typename Choice>
Setter Choose(void (Request::*set)(Choice), const std::map<std::string, Choice>& choices) {
  return [set, choices](const Texts& texts, Request& request) {
    if (!choices.contains(texts.front())) {
      return Refusal("'", texts.front(), "' is not ",
                     absl::StrJoin(choices, " or ", [](std::string* text, const auto& choice) {
                       *text += choice.first;
                     }));
    }
    (request.*set)(choices.at(texts.front()));
    return absl::OkStatus();
  };
}

absl::Status SetBudgets(const Texts& texts, Request& request) {
  for (const std::string& text : texts) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('=', 1));
    RETURN_IF_ERROR(SetBudget(parts.first, parts.second, request));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SetBudget(const std::string& name, const std::string& value, v1::Comparison& request) {
  double budget = 0;
  if (!absl::SimpleAtod(value, &budget))
    return Refusal("a budget is a relative L2 of 0 or more, not '", value, "'");
  RETURN_IF_ERROR(CheckBudget(name, budget));
  (*request.mutable_budgets())[name] = budget;
  return absl::OkStatus();
}

absl::Status ComparisonFlag::Apply(const std::vector<std::string>& values,
                                   v1::Comparison& request) const {
  if (values.size() != 1 && !is_list) return Refusal("it takes one value");
  return set(values, request);
}

const std::vector<ComparisonFlag>& ComparisonFlags() {
  static const auto* const flags = new std::vector<ComparisonFlag>{
      {"model", "NAME|FILE", "One of `zooparity models`, an ONNX file or an MXNet symbol",
       Set(&Request::mutable_model)},
      {"weights", "FILE", "MXNet parameters or safetensors [the model's own, else seeded]",
       Set(&Request::mutable_weights)},
      {"data", "FILE", "Images in RecordIO, or one batch in safetensors [generated from the seed]",
       Set(&Request::mutable_data)},
      {"backend", "SIDE", "Once for each side, the baseline first [onednn, cudnn]",
       Set(&Request::mutable_backends), true},
      {"seed", "N", "Drives weights, record order, crops and masks [drawn]",
       Set(&Request::set_seed)},
      {"batch", "N", "Images in a step [10]", Set(&Request::set_batch)},
      {"image-size", "N", "Height and width [the model's own, or 224]",
       Set(&Request::set_image_size)},
      {"classes", "N", "Outputs of the model [its own, or 1000]", Set(&Request::set_classes)},
      {"mean", "R,G,B", "Taken off each channel; of 1, or of 255 if any is above 1 [ImageNet's]",
       Set(&Request::mutable_mean), true},
      {"std", "R,G,B", "Divides each channel, on the same scale [ImageNet's]",
       Set(&Request::mutable_std), true},
      {"resize", "N|none|box",
       "The short edge before the crop; box averages the whole image down [8/7 of the crop]",
       Set(&Request::mutable_resize)},
      {"steps", "N", "Steps, each on a new batch [1]", Set(&Request::set_steps)},
      {"mode", "NAME", "training or inference [training]",
       Choose(&Request::set_mode,
              {{"training", v1::MODE_TRAINING}, {"inference", v1::MODE_INFERENCE}})},
      {"loss", "NAME",
       "cross-entropy, or a seeded gradient of each output [the first for a classifier]",
       Choose(&Request::set_loss,
              {{"cross-entropy", v1::LOSS_CROSS_ENTROPY}, {"seeded", v1::LOSS_SEEDED}})},
      {"lr", "X", "Learning rate of SGD [0.1]", Set(&Request::set_lr)},
      {"momentum", "X", "Momentum of SGD [0]", Set(&Request::set_momentum)},
      {"weight-decay", "X", "Weight decay of SGD [0]", Set(&Request::set_weight_decay)},
      {"dropout", "X", "Add dropout layers that zero this share [0]", Set(&Request::set_dropout)},
      {"repeat", "N", "Times that each side runs the same work [1]", Set(&Request::set_repeat)},
      {"until-fail", "", "Stop at the first run that fails; alone, it means --repeat 10000",
       Set(&Request::set_until_fail)},
      {"stress", "", "Disturb the timing, to bring out races", Set(&Request::set_stress)},
      {"seeds", "N", "Run this many seeds, from --seed on [1]", Set(&Request::set_seeds)},
      {"explain", "", "Show where the difference comes from; also runs the steps in fp64",
       Set(&Request::set_explain)},
      {"full-audit", "", "Work out each element of each convolution; slower, and a little sharper",
       Set(&Request::set_full_audit)},
      {"strict-sums", "", "Fail on a 16-bit sum that was rounded early, however little it lost",
       Set(&Request::set_strict_sums)},
      {"unchecked", "GLOB",
       "Let such an operator or module of a trace pass although it is unchecked",
       Set(&Request::mutable_unchecked), true},
      {"judge", "WHERE",
       "cpu or gpu: where results are audited first [auto: a side's GPU, in a large run]",
       Set(&Request::mutable_judge)},
      {"profile", "", "Show where the time went", Set(&Request::set_profile)},
      {"timeout", "X", "Seconds without progress until a side counts as hung [300]",
       Set(&Request::set_timeout)},
      {"deadline", "X", "Seconds from submission until a run is cancelled [none]",
       Set(&Request::set_deadline)},
      {"budget", "NAME=X", "Fail if the logits, or a phase's tensors, are further apart than this",
       SetBudgets, true},
      {"preset", "NAME", "mxnet-test-training: that test's inputs, weights and figure",
       Set(&Request::mutable_preset)},
      {"inject", "FAULT", "Plant a fault, to see it found", Set(&Request::mutable_inject), true},
      {"record", "DIR", "Write a trace of each side there, for --backend trace:FILE",
       Set(&Request::mutable_record)},
      {"dump", "GLOB", "Save the tensors of such a layer, or layer/phase/name, as safetensors",
       Set(&Request::mutable_dump), true},
      {"dump-to", "DIR", "Where those go [that of --record, or zooparity-dump]",
       Set(&Request::mutable_dump_to)},
      {"keep-outputs", "", "Put the model's outputs in the first step into the report",
       Set(&Request::set_keep_outputs)},
      {"host-kind", "NAME", "In a fleet: only an agent of this --kind may take the run",
       Set(&Request::mutable_host_kind)},
      {"host", "NAME", "Only this host may; may be repeated", Set(&Request::mutable_hosts), true},
      {"each-host", "", "Run it on each host, and compare those that are alike",
       Set(&Request::set_each_host)},
  };
  return *flags;
}

const ComparisonFlag* FindComparisonFlag(const std::string& name) {
  const auto found = std::ranges::find(ComparisonFlags(), name, &ComparisonFlag::name);
  return found == ComparisonFlags().end() ? nullptr : &*found;
}

}  // namespace zooparity::cli
