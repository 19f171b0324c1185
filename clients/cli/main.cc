#include <CLI/CLI.hpp>
#include <grpc/support/log.h>

#include <charconv>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>

#include "clients/cli/commands.h"
#include "proto/names.h"

namespace zooparity::cli {
namespace {

// What the parsed command line asks for.
using Action = std::function<absl::StatusOr<Exit>()>;

constexpr const char* kCompareFooter =
    R"(A side is name[:key=value,...]; `zooparity backends` lists the names and keys.
A fault is kind[:side=,layer=,phase=,tensor=,step=,factor=,rate=]; `zooparity selftest` shows each kind.

Examples:
  zooparity compare --model resnet18_v1 --data train.rec --steps 2
  zooparity compare --model net.onnx --data batch.safetensors
  zooparity compare --model resnet50 --weights model.safetensors
  zooparity compare --model densenet121 --backend onednn --backend cudnn:math=tf32
  zooparity compare --model resnet18_v1 --backend onednn --backend onednn:layout=nchw
  zooparity compare --model resnet18_v1 --explain
  zooparity compare --model resnet18_v1 --until-fail --stress
  zooparity compare --model resnet18_v1 --inject scaled-output:side=1,layer=stage2.block1.conv1

Exit codes: 0 pass, 1 a backend is at fault, 2 bad request or input, 3 no verdict.)";

// A flag that is not given stays unset, so that the defaults are the server's. CLI11 would read 010
// as octal and wrap -1 round, so the text is converted here.
template <typename Number>
void AddNumber(CLI::App& command, const std::string& flag, v1::Comparison& request,
               void (v1::Comparison::*set)(Number), const std::string& help) {
  const auto convert = [&request, flag, set](const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error == std::errc::result_out_of_range)
      throw CLI::ValidationError(flag, text + " is out of range");
    if (error != std::errc() || end != text.data() + text.size()) {
      throw CLI::ValidationError(
          flag, "'" + text + "' is not a " +
                    (std::is_integral_v<Number> ? "whole, non-negative " : "") + "number");
    }
    (request.*set)(number);
  };
  command.add_option_function<std::string>(flag, convert, help)
      ->type_name(std::is_integral_v<Number> ? "N" : "X");
}

void AddList(CLI::App& command, const std::string& flag,
             google::protobuf::RepeatedPtrField<std::string>& list, const std::string& type,
             const std::string& help) {
  const auto assign = [&list](const std::vector<std::string>& values) {
    list.Assign(values.begin(), values.end());
  };
  command.add_option_function<std::vector<std::string>>(flag, assign, help)
      ->type_name(type)
      ->allow_extra_args(false);
}

// An unset shell variable must not quietly mean the default.
CLI::Option* AddText(CLI::App& command, const std::string& flag, std::string& text,
                     const std::string& type, const std::string& help) {
  return command.add_option(flag, text, help)->type_name(type)->check([](const std::string& value) {
    return std::string(value.empty() ? "it is empty" : "");
  });
}

void AddServer(CLI::App& command, std::string& server) {
  AddText(command, "--server", server, "HOST:PORT",
          "A running service [" + (server.empty() ? "one in this process" : server) + "]");
}

void AddOutputs(CLI::App& command, Outputs& outputs) {
  AddText(command, "--json", outputs.json, "FILE",
          "Write the whole report there; - is standard output");
  AddText(command, "--reproducers", outputs.reproducers, "DIR",
          "Save each failing operation there" +
              (outputs.reproducers.empty() ? "" : " [" + outputs.reproducers + "]"));
}

void AddSwitch(CLI::App& command, const std::string& flag, v1::Comparison& request,
               void (v1::Comparison::*set)(bool), const std::string& help) {
  command.add_flag_callback(
      flag, [&request, set] { (request.*set)(true); }, help);
}

template <typename Choice>
void AddChoice(CLI::App& command, const std::string& flag, v1::Comparison& request,
               void (v1::Comparison::*set)(Choice), const std::map<std::string, Choice>& choices,
               const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& [name, choice] : choices) names.push_back(name);
  command
      .add_option_function<std::string>(
          flag,
          [&request, set, choices](const std::string& name) { (request.*set)(choices.at(name)); },
          help)
      ->type_name("NAME")
      ->check(CLI::IsMember(names).description(""));
}

void AddImageOptions(CLI::App& command, v1::Comparison& request) {
  const auto add = [&](const std::string& flag, google::protobuf::RepeatedField<double>& numbers,
                       const std::string& help) {
    command
        .add_option_function<std::vector<double>>(
            flag,
            [&numbers](const std::vector<double>& given) {
              numbers.Assign(given.begin(), given.end());
            },
            help)
        ->type_name("R,G,B")
        ->delimiter(',');
  };
  add("--mean", *request.mutable_mean(),
      "Taken off each channel; of 1, or of 255 if any is above 1 [ImageNet's]");
  add("--std", *request.mutable_std(), "Divides each channel, on the same scale [ImageNet's]");
  AddText(command, "--resize", *request.mutable_resize(), "N|none|box",
          "The short edge before the crop; box averages the whole image down [8/7 of the crop]");
}

void AddRepeats(CLI::App& command, v1::Comparison& request) {
  using Request = v1::Comparison;
  AddNumber(command, "--repeat", request, &Request::set_repeat,
            "Times that each side runs the same work [1]");
  AddSwitch(command, "--until-fail", request, &Request::set_until_fail,
            "Stop at the first run that fails; alone, it means --repeat 10000");
  AddSwitch(command, "--stress", request, &Request::set_stress,
            "Disturb the timing, to bring out races");
}

// The flags of a subcommand that, if it is the one chosen, sets `action` to run on them.
template <typename Flags, typename Run>
Flags& FlagsFor(CLI::App& command, Action& action, Run run) {
  const auto flags = std::make_shared<Flags>();
  command.callback([&action, flags, run] { action = [flags, run] { return run(*flags); }; });
  return *flags;
}

void AddCompare(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("compare", "Run steps on two or more sides, and audit each");
  command.footer(kCompareFooter);
  auto& flags = FlagsFor<CompareFlags>(command, action, Compare);
  v1::Comparison& request = flags.request;
  using Request = v1::Comparison;
  AddText(command, "--model", *request.mutable_model(), "NAME|FILE",
          "One of `zooparity models`, an ONNX file or an MXNet symbol");
  AddText(command, "--weights", *request.mutable_weights(), "FILE",
          "MXNet parameters or safetensors [the model's own, else seeded]");
  AddText(command, "--data", *request.mutable_data(), "FILE",
          "Images in RecordIO, or one batch in safetensors [generated from the seed]");
  AddList(command, "--backend", *request.mutable_backends(), "SIDE",
          "Once for each side, the baseline first [onednn, cudnn]");
  AddNumber(command, "--seed", request, &Request::set_seed,
            "Drives weights, record order, crops and masks [drawn]");
  AddNumber(command, "--batch", request, &Request::set_batch, "Images in a step [10]");
  AddNumber(command, "--image-size", request, &Request::set_image_size,
            "Height and width [the model's own, or 224]");
  AddNumber(command, "--classes", request, &Request::set_classes,
            "Outputs of the model [its own, or 1000]");
  AddImageOptions(command, request);
  AddNumber(command, "--steps", request, &Request::set_steps, "Steps, each on a new batch [1]");
  AddChoice(command, "--mode", request, &Request::set_mode,
            {{"training", v1::MODE_TRAINING}, {"inference", v1::MODE_INFERENCE}},
            "training or inference [training]");
  AddChoice(command, "--loss", request, &Request::set_loss,
            {{"cross-entropy", v1::LOSS_CROSS_ENTROPY}, {"seeded", v1::LOSS_SEEDED}},
            "cross-entropy, or a seeded gradient of each output [the first for a classifier]");
  AddNumber(command, "--lr", request, &Request::set_lr, "Learning rate of SGD [0.1]");
  AddNumber(command, "--momentum", request, &Request::set_momentum, "Momentum of SGD [0]");
  AddNumber(command, "--weight-decay", request, &Request::set_weight_decay,
            "Weight decay of SGD [0]");
  AddNumber(command, "--dropout", request, &Request::set_dropout,
            "Add dropout layers that zero this share [0]");
  AddRepeats(command, request);
  AddNumber(command, "--seeds", request, &Request::set_seeds,
            "Run this many seeds, from --seed on [1]");
  AddSwitch(command, "--explain", request, &Request::set_explain,
            "Show where the difference comes from; also runs the steps in fp64");
  AddNumber(command, "--timeout", request, &Request::set_timeout,
            "Seconds without progress until a side counts as hung [300]");
  AddText(command, "--preset", *request.mutable_preset(), "NAME",
          "mxnet-test-training: that test's inputs, weights and figure");
  AddList(command, "--inject", *request.mutable_inject(), "FAULT",
          "Plant a fault, to see it found");
  AddOutputs(command, flags.outputs);
  command
      .add_flag_callback(
          "--no-reproducers", [&flags] { flags.outputs.reproducers.clear(); }, "Save none")
      ->excludes("--reproducers");
  AddSwitch(command, "--keep-outputs", request, &Request::set_keep_outputs,
            "Put the model's outputs in the first step into the report");
  AddServer(command, flags.server);
  command
      .add_flag("--no-upload", flags.no_upload,
                "The paths are the server's, even where they exist here too")
      ->needs("--server");
}

void AddReplay(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("replay", "Run the operation that a finding saved, on any side");
  command.footer(
      "Examples:\n  zooparity replay FILE --shrink\n  zooparity replay FILE --backend "
      "onednn:isa=avx2 --backend cudnn");
  auto& flags = FlagsFor<ReplayFlags>(command, action, Replay);
  v1::Comparison& request = flags.request;
  AddText(command, "file", *request.mutable_recording(), "FILE", "A reproducer")->required();
  AddList(command, "--backend", *request.mutable_backends(), "SIDE",
          "Once for each side [the one that it was recorded on]");
  command.add_flag("--shrink", flags.shrink, "Find and save the smallest shape that still fails");
  AddRepeats(command, request);
  AddNumber(command, "--timeout", request, &v1::Comparison::set_timeout,
            "Seconds until a side counts as hung [20]");
  AddList(command, "--inject", *request.mutable_inject(), "FAULT", "Plant a fault, as in compare");
  AddNumber(command, "--seed", request, &v1::Comparison::set_seed,
            "Drives a planted fault [that of the recorded run]");
  AddOutputs(command, flags.outputs);
  AddServer(command, flags.server);
}

void AddSelfTest(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand(
      "selftest", "Plant every kind of fault on each side, and show what is caught");
  auto& flags = FlagsFor<SelfTestFlags>(command, action, RunSelfTest);
  AddList(command, "--backend", *flags.request.mutable_backends(), "SIDE",
          "Once for each side; one is enough [onednn, cudnn]");
  AddNumber(command, "--seed", flags.request, &v1::Comparison::set_seed,
            "Drives the inputs and the faults [1]");
  AddServer(command, flags.server);
}

void AddServe(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("serve", "Run the gRPC service, with metrics for Prometheus");
  auto& flags = FlagsFor<ServeFlags>(command, action, Serve);
  AddText(command, "--listen", flags.listen, "HOST:PORT",
          "For gRPC; port 0 takes a free one [" + flags.listen + "]");
  AddText(command, "--metrics-listen", flags.metrics_listen, "HOST:PORT",
          "For /metrics [" + flags.metrics_listen + "]");
  AddText(command, "--state", flags.state, "DIR",
          "Keep runs and reports there [the last 200, in memory]");
  command
      .add_option("--data-root", flags.data_roots,
                  "A folder whose files requests may read without uploading them [none]")
      ->type_name("DIR")
      ->check(CLI::Validator(CLI::ExistingDirectory).description(""))
      ->allow_extra_args(false);
  command
      .add_option("--upload-limit", flags.upload_limit_mib,
                  "Keep this many MiB of uploads [" + std::to_string(flags.upload_limit_mib) + "]")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 30).description(""));
  command.add_flag("--allow-injection", flags.allow_injection, "Let requests plant faults");
  command.add_flag("--insecure", flags.insecure,
                   "Let --listen go beyond loopback, with no authentication");
}

void AddListings(CLI::App& app, Action& action) {
  CLI::App& backends =
      *app.add_subcommand("backends", "List the backends, their keys, and whether they can run");
  AddServer(backends, FlagsFor<std::string>(backends, action, ListBackends));

  struct ModelsFlags {
    std::string server, name;
  };
  CLI::App& models = *app.add_subcommand("models", "List the models, or the layers of one");
  auto& flags = FlagsFor<ModelsFlags>(models, action, [](const ModelsFlags& given) {
    return ListModels(given.server, given.name);
  });
  AddText(models, "name", flags.name, "NAME|FILE", "List this model's layers");
  AddServer(models, flags.server);
}

void AddPack(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("pack", "Make a .rec and its .idx from JPEG and PNG files");
  command.footer(
      "Examples:\n  zooparity pack photos/ photos.rec\n  zooparity pack train.lst train.rec --root "
      "images/");
  auto& options = FlagsFor<PackOptions>(command, action, PackImages);
  const auto add_path = [&](const std::string& flag, std::filesystem::path& path,
                            const std::string& help) {
    return command
        .add_option_function<std::string>(
            flag, [&path](const std::string& text) { path = text; }, help)
        ->type_name("PATH");
  };
  add_path("source", options.source, "A folder of class folders, or a .lst")->required();
  add_path("output", options.output, "The .rec to write")->required();
  add_path("--root", options.root, "Where a .lst's paths start [the .lst's folder]");
  command.add_flag("--labels-from-names", options.labels_from_names,
                   "A folder's name is its label, not its place in sorted order");
  command.add_flag("--skip-unreadable", options.skip_unreadable,
                   "Leave out a missing or damaged image, and go on");
  command.add_flag("--overwrite", options.overwrite, "Replace an output that has other contents");
}

void AddRuns(CLI::App& app, Action& action) {
  CLI::App& runs = *app.add_subcommand("runs", "List, show, watch or cancel the runs of a service");
  runs.require_subcommand(1);
  CLI::App& list = *runs.add_subcommand("list", "The latest runs");
  auto& list_flags = FlagsFor<RunsFlags>(list, action, ListRuns);
  list.add_option("--limit", list_flags.limit, "How many [20]")
      ->type_name("N")
      ->check(CLI::Range(1, 1000000).description(""));
  AddServer(list, list_flags.server);

  for (const auto& [name, help, run] :
       {std::tuple("show", "Print a run's result, and exit as compare would", &ShowRun),
        std::tuple("watch", "Wait for a run to end, then show it", &WatchRun),
        std::tuple("cancel", "Stop a run", &CancelRun)}) {
    CLI::App& command = *runs.add_subcommand(name, help);
    auto& flags = FlagsFor<RunsFlags>(command, action, run);
    AddText(command, "run", flags.run_id, "ID", "As `runs list` shows it")->required();
    if (run != CancelRun) AddOutputs(command, flags.outputs);
    AddServer(command, flags.server);
  }
}

Exit Complain(const absl::Status& error) {
  std::cerr << "zooparity: " << Printable(error.message()) << "\n";
  const bool bad_input =
      absl::IsInvalidArgument(error) || absl::IsNotFound(error) || absl::IsPermissionDenied(error);
  return bad_input ? Exit::kBadInput : Exit::kNoVerdict;
}

Exit Main(int argc, char** argv) {
  CLI::App app(
      "Tells rounding from a bug when a CPU and a GPU disagree, and names the side, layer and "
      "phase.",
      "zooparity");
  app.set_version_flag("--version", std::string("zooparity ") + ProjectVersion());
  app.require_subcommand(0, 1);
  Action action;
  for (const auto add :
       {AddCompare, AddReplay, AddSelfTest, AddServe, AddListings, AddPack, AddRuns})
    add(app, action);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return Exit::kPass;
  } catch (const CLI::ParseError& error) {
    return Complain(absl::InvalidArgumentError(std::string(error.what()) + " (see --help)"));
  }
  if (!action) {
    std::cerr << app.help();
    return Exit::kBadInput;
  }

  // gRPC logs, at length, errors that it also returns.
  if (std::getenv("GRPC_VERBOSITY") == nullptr)
    gpr_set_log_function([](gpr_log_func_args* /*entry*/) {});
  const absl::StatusOr<Exit> exit = action();
  return exit.ok() ? *exit : Complain(exit.status());
}

}  // namespace
}  // namespace zooparity::cli

int main(int argc, char** argv) {
  try {
    return static_cast<int>(zooparity::cli::Main(argc, argv));
  } catch (const std::exception& error) {
    return static_cast<int>(zooparity::cli::Complain(absl::InternalError(error.what())));
  }
}
