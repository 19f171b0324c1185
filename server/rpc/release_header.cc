#include "server/rpc/release_header.h"

#include <grpcpp/support/server_interceptor.h>

#include <memory>
#include <utility>
#include <vector>

#include "core/base/names.h"

namespace zooparity {
namespace {

namespace hooks = grpc::experimental;

class ReleaseInterceptor final : public hooks::Interceptor {
 public:
  void Intercept(hooks::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(hooks::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA))
      batch->GetSendInitialMetadata()->emplace(kReleaseHeader, ProjectVersion());
    batch->Proceed();
  }
};

class Factory final : public hooks::ServerInterceptorFactoryInterface {
 public:
  hooks::Interceptor* CreateServerInterceptor(hooks::ServerRpcInfo* /*call*/) override {
    return new ReleaseInterceptor;
  }
};

}  // namespace

void AddReleaseHeader(grpc::ServerBuilder& builder) {
  std::vector<std::unique_ptr<hooks::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<Factory>());
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

}  // namespace zooparity
