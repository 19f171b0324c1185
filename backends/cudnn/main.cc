#include "backends/cudnn/cudnn_backend.h"
#include "backends/cudnn/definition.h"

int main() { return zooparity::WorkerMain(zooparity::cudnn::Definition(zooparity::cudnn::Create)); }
