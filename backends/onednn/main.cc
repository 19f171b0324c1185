#include "backends/onednn/onednn_backend.h"

int main() { return zooparity::WorkerMain(zooparity::onednn::Definition()); }
