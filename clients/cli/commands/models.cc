#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client.h"
#include "clients/cli/flags/shared_flags.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/api/listings.h"
#include "server/engine/request/workload.h"
#include "server/reports/common/table.h"

namespace zooparity::cli {
namespace {

struct ModelsFlags {
  Endpoint server;
  std::string name;
};

absl::StatusOr<v1::ListModelsResponse> AskForModels(const Endpoint& server,
                                                    const std::string& name) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(server));
  return client.ListModels(Printable(name));
}

absl::StatusOr<v1::ListModelsResponse> DescribeFile(const std::string& path) {
  v1::Comparison request;
  request.set_model(path);
  ASSIGN_OR_RETURN(const LoadedModel loaded, LoadModel(request, Files()));
  v1::ListModelsResponse response;
  v1::Model& model = *response.add_models() = DescribeGraph(path, loaded.graph);
  model.set_summary("takes " + Describe(loaded.input));
  return response;
}

absl::StatusOr<Exit> ListModels(const ModelsFlags& flags) {
  const auto& [server, name] = flags;
  const bool is_file = !name.empty() && IsModelFile(name, Files());
  ASSIGN_OR_RETURN(const v1::ListModelsResponse response,
                   is_file ? DescribeFile(name) : AskForModels(server, name));
  std::vector<Row> models = {{"model", "parameters", "layers", "smallest image", "structure"}};
  std::vector<Row> layers = {{"layer", "op", is_file ? "output" : "output for one image at 224"}};
  for (const v1::Model& model : response.models()) {
    models.push_back({model.name(), Grouped(model.trainable_parameters()),
                      absl::StrCat(model.layer_count()),
                      is_file ? "-" : absl::StrCat(model.smallest_image_size()), model.summary()});
    for (const v1::Model::Layer& layer : model.layers()) {
      layers.push_back({layer.name(), layer.op(), absl::StrJoin(layer.shape(), "x")});
    }
  }
  std::cout << Tabulate(models) << (name.empty() ? "" : "\n" + Tabulate(layers));
  return Exit::kPass;
}

}  // namespace

void AddModels(Command program) {
  const Command command = program.Add("models", "List the models, or the layers of one");
  auto& flags = command.Runs<ModelsFlags>(ListModels);
  command.Text("name", flags.name, "NAME|FILE", "List this model's layers");
  AddServerFlags(command, flags.server);
}

}  // namespace zooparity::cli
