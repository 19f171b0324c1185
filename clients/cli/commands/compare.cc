#include <cstdio>
#include <iostream>

#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client_runner.h"
#include "clients/cli/flags/gate_flags.h"
#include "clients/cli/outputs/outcome.h"
#include "core/base/status_macros.h"
#include "server/engine/request/fields.h"

namespace zooparity::cli {
namespace {

constexpr const char* kFooter =
    R"(A side is name[:key=value,...]; `zooparity backends` lists the names and keys. Or it is
trace:FILE, which was recorded elsewhere and needs no --model.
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

struct CompareFlags : GateFlags {
  v1::Comparison request;
  bool after_input = false;
};

v1::SuiteReport SuiteWithoutRun(v1::Comparison asked, const absl::Status& reason) {
  if (asked.model().empty()) asked.set_case_name("the comparison");
  return SuiteOfOne(Gate().Judge(asked, reason));
}

absl::StatusOr<Exit> Compare(const CompareFlags& flags) {
  v1::Comparison request = flags.request;
  ChangeLabels(flags.Labels(), *request.mutable_labels());
  const Outputs replaceable = flags.outputs.Sparing({flags.baseline}).Sparing(InputsOf(request));
  const auto give_up = [&](const absl::Status& error) {
    replaceable.WriteRefusal(SuiteWithoutRun(request, error), /*as_json=*/false);
    return error;
  };
  const absl::StatusOr<Gate> gate = flags.OpenGate(InputsOf(request));
  if (!gate.ok()) return give_up(gate.status());
  const absl::StatusOr<Session> session = Session::Connect(flags.server);
  if (!session.ok()) return give_up(session.status());
  if (flags.after_input && std::cin.get() == EOF)
    return give_up(absl::CancelledError("standard input ended empty, so nothing was run"));
  gate->AddBaseline(request);

  // A job that is killed must not publish the files of an earlier one.
  replaceable.RemoveEarlierReports();
  if (flags.outputs.CanBeRewritten()) {
    const absl::Status stopped = absl::AbortedError(kCommandStopped);
    replaceable.WriteSummaries(SuiteWithoutRun(request, stopped), /*against=*/nullptr);
  }
  const RunResult ran = ClientRunner(*session, !flags.no_upload).Run(request, flags.request_id);
  return Present(session->client(), ran, *gate, flags.outputs, request);
}

}  // namespace

void AddCompare(Command program) {
  const Command command =
      program.Add("compare", "Run steps on two or more sides, and audit each", kFooter);
  auto& flags = command.Runs<CompareFlags>(Compare);
  for (const RequestField& field : RequestFields()) {
    if (!field.setting().flag().empty()) command.Field(field.setting().flag(), flags.request);
  }
  flags.AddTo(command, /*is_one_run=*/true);
  command.Switch("--after-input", flags.after_input,
                 "Get ready, and begin at the first byte of standard input");
  command.OnBadArguments([&flags](const absl::Status& error, const Command::Texts& arguments) {
    OutputsAmong(arguments).WriteRefusal(SuiteWithoutRun(flags.request, error), /*as_json=*/false);
  });
}

}  // namespace zooparity::cli
