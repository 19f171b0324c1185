#include <dlfcn.h>

#include <array>
#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client.h"
#include "core/base/installation.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/workers/catalog.h"
#include "server/reports/common/table.h"
#include "server/reports/text/run/summary.h"

namespace zooparity::cli {
namespace {

using Path = std::filesystem::path;

// It prints a name, a tab and a fact on each line, and imports nothing from the working directory.
constexpr const char* kPythonSurvey = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
from importlib import import_module
print("python", sys.version.split()[0] + ", " + sys.executable, sep="\t")
for name in ("zooparity", "torch", "zooparity.torch"):
    try:
        module = import_module(name)
        if name == "zooparity.torch":
            module.compare  # It imports what it needs only now.
        print(name, getattr(module, "__version__", ""), sep="\t")
    except Exception as error:
        print(name + " error", " ".join(str(error).split()), sep="\t")
if torch := sys.modules.get("torch"):
    print("torch cuda", torch.version.cuda or "", sep="\t")
    print("torch gpus", torch.cuda.device_count(), sep="\t")
)";

std::map<std::string, std::string> FactsFrom(std::vector<std::string> command) {
  const std::string output = OutputOf(std::move(command)).value_or("");
  std::map<std::string, std::string> facts;
  for (const absl::string_view line : absl::StrSplit(output, '\n', absl::SkipEmpty()))
    facts.insert(
        std::pair<std::string, std::string>(absl::StrSplit(line, absl::MaxSplits('\t', 1))));
  return facts;
}

class Checklist {
 public:
  void Found(const std::string& part, const std::string& what) { Add("ok", part, what); }

  void Lacks(const std::string& part, const std::string& what, const std::string& remedy = "") {
    Add("missing", part, what);
    if (!remedy.empty()) Add("", "", remedy);
  }

  std::string ToString() const { return Tabulate(rows_); }

 private:
  void Add(const std::string& state, const std::string& part, const std::string& what) {
    rows_.push_back({state, part, Printable(what)});
  }

  std::vector<Row> rows_;
};

// A comparison of the smallest model shows that the workers and the judge work together.
absl::Status TryComparison(const Client& client) {
  v1::Comparison request;
  request.set_model("every_layer");
  request.set_image_size(16);
  request.set_batch(2);
  request.set_seed(1);
  request.add_backends("onednn");
  request.add_backends("reference");
  ASSIGN_OR_RETURN(const v1::Run queued, client.Submit(request, ""));
  ASSIGN_OR_RETURN(const v1::Run run, client.Watch(queued.run_id(), [](const v1::Run&) {}));
  return run.verdict() == v1::VERDICT_PASS ? absl::OkStatus() : absl::InternalError(run.reason());
}

void CheckBackends(const v1::ListBackendsResponse& listing, Checklist& list) {
  for (const v1::BackendInfo& backend : listing.backends()) {
    v1::Side side;
    *side.mutable_environment() = backend.environment();
    if (backend.available()) {
      list.Found("backend " + backend.name(), RunsOn(side));
    } else {
      list.Lacks("backend " + backend.name(), backend.reason());
    }
  }
}

// Calls a function of the driver's API, whose status is 0 for success.
template <typename... Arguments>
int CallDriver(void* driver, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  return function == nullptr ? -1 : function(arguments...);
}

void CheckGpus(Checklist& list) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  int version = 0, count = 0;
  if (driver == nullptr || CallDriver(driver, "cuDriverGetVersion", &version) != 0) {
    list.Lacks(
        "NVIDIA driver", "there is no libcuda.so.1 that works, so no GPU can be used",
        "Install NVIDIA's driver, 580 or later for CUDA 13. Start a container with --gpus all.");
    return;
  }
  list.Found("NVIDIA driver",
             absl::StrCat("for CUDA up to ", version / 1000, ".", version % 1000 / 10));
  int status = CallDriver(driver, "cuInit", 0U);
  if (status == 0) status = CallDriver(driver, "cuDeviceGetCount", &count);
  if (count == 0) {
    const char* cause = nullptr;
    CallDriver(driver, "cuGetErrorString", status, &cause);
    list.Lacks("GPU", absl::StrCat("the driver offers none: ", cause == nullptr ? "" : cause),
               "Check nvidia-smi, and CUDA_VISIBLE_DEVICES.");
  }
  for (int index = 0; index < count; ++index) {
    int device = 0;
    std::array<char, 256> name{};
    CallDriver(driver, "cuDeviceGet", &device, index);
    CallDriver(driver, "cuDeviceGetName", name.data(), static_cast<int>(name.size()) - 1, device);
    list.Found(absl::StrCat("GPU ", index), name.data());
  }
}

// The backend's own line says how to get those that are missing.
void CheckNvidiaLibraries(const Catalog& catalog, Checklist& list) {
  for (const auto& [soname, file] : FactsFrom({catalog.WorkerProgram("cudnn"), "--libraries"})) {
    if (file.empty()) {
      list.Lacks(soname, "neither in NVIDIA's wheels nor in the system");
    } else {
      list.Found(soname, Path(file).lexically_normal());
    }
  }
}

void CheckPyTorch(std::map<std::string, std::string>& facts, Checklist& list) {
  if (!facts.contains("torch")) {
    list.Lacks("PyTorch", facts["torch error"],
               "Only zooparity.torch needs it: pip install 'torch>=2.10'");
    return;
  }
  list.Found("PyTorch", facts["torch cuda"].empty()
                            ? facts["torch"] + ", built for the CPU alone"
                            : absl::StrCat(facts["torch"], ", built for CUDA ", facts["torch cuda"],
                                           "; GPUs that it sees: ", facts["torch gpus"]));
  if (facts.contains("zooparity") && !facts.contains("zooparity.torch")) {
    list.Lacks("zooparity.torch", facts["zooparity.torch error"],
               "Install what it needs beside PyTorch: pip install cloudpickle numpy zlib-ng");
  }
}

void CheckPython(const Path& prefix, Checklist& list) {
  std::map<std::string, std::string> facts =
      FactsFrom({PythonOf(prefix).value_or("python3"), "-c", kPythonSurvey});
  if (!facts.contains("python")) {
    list.Lacks("Python", "there is no python3 that works",
               "Only the Python client needs it, 3.10 or later.");
    return;
  }
  list.Found("Python", facts["python"]);
  const std::string remedy = "From this release's checkout: pip install ./clients/python";
  if (!facts.contains("zooparity")) {
    list.Lacks("Python client", facts["zooparity error"], remedy);
  } else if (facts["zooparity"] != ProjectVersion()) {
    list.Lacks("Python client",
               absl::StrCat("it is of release ", facts["zooparity"], ", and this program of ",
                            ProjectVersion()),
               remedy);
  } else {
    list.Found("Python client", facts["zooparity"]);
  }
  CheckPyTorch(facts, list);
}

absl::StatusOr<Exit> Examine(const Endpoint& this_process) {
  const Catalog catalog(Catalog::DefaultFolder());
  const Path prefix = Catalog::DefaultFolder().parent_path().parent_path();
  Checklist list;
  list.Found("zooparity", absl::StrCat(ProjectVersion(), ", in ", prefix.native()));
  ASSIGN_OR_RETURN(const Client client, Client::Connect(this_process));
  const absl::Status trial = TryComparison(client);
  if (trial.ok()) {
    list.Found("a comparison", "a small model passes on onednn and reference");
  } else {
    list.Lacks("a comparison", std::string(trial.message()),
               "If a program or a library is missing, install zooparity again.");
  }
  ASSIGN_OR_RETURN(const v1::ListBackendsResponse backends, client.ListBackends());
  CheckBackends(backends, list);
  CheckGpus(list);
  CheckNvidiaLibraries(catalog, list);
  CheckPython(prefix, list);
  std::cout << list.ToString();
  return trial.ok() ? Exit::kPass : Exit::kNoVerdict;
}

}  // namespace

void AddDoctor(Command program) {
  program
      .Add("doctor", "Say what this machine has, what is missing, and how to get it",
           "It exits with 0 if a comparison on the CPU passes, and otherwise with 3.")
      .Runs<Endpoint>(Examine);
}

}  // namespace zooparity::cli
