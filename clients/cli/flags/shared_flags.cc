#include "clients/cli/flags/shared_flags.h"

namespace zooparity::cli {

void AddServerFlags(Command command, Endpoint& server) {
  command.BeginGroup("Server");
  command.Text("--server", server.address, "HOST:PORT",
               "A running service [" +
                   (server.address.empty() ? "one in this process" : server.address) + "]");
  command.Text("--token-file", server.token_file, "FILE",
               "Holds a bearer token [the token in $ZOOPARITY_TOKEN]");
  command.Switch("--tls", server.tls, "Speak TLS, and trust the system's authorities");
  command.Text("--tls-ca", server.tls_ca, "FILE",
               "Speak TLS, and trust this authority [$ZOOPARITY_TLS_CA]");
  command.Text("--tls-cert", server.tls_cert, "FILE", "For mutual TLS [$ZOOPARITY_TLS_CERT]");
  command.Text("--tls-key", server.tls_key, "FILE", "Its key [$ZOOPARITY_TLS_KEY]");
  command.Seconds(
      "--wait", [&server](double seconds) { server.wait = seconds; },
      "How long to wait for a server that is away [300, once it has answered]");
}

void AddSummaryFlags(Command command, Outputs& outputs) {
  command.BeginGroup("Reports");
  command.Text("--json", outputs.json, "FILE",
               "Write the whole report there; - is standard output");
  command.Text("--junit", outputs.junit, "FILE", "Write JUnit XML");
  command.Text("--markdown", outputs.markdown, "FILE", "Write a summary in Markdown");
}

void AddOutputFlags(Command command, Outputs& outputs, bool is_one_run) {
  AddSummaryFlags(command, outputs);
  if (is_one_run) {
    command.Text("--protobuf", outputs.protobuf, "FILE",
                 "Write the report as the API's binary message");
    command.Text("--html", outputs.html, "FILE", "Write it as one page with charts");
  }
  command.Text("--reproducers", outputs.reproducers, "DIR",
               "Save each failing operation there" +
                   (outputs.reproducers.empty() ? "" : " [" + outputs.reproducers + "]"));
}

Flag AddQueueFlags(Command command, fleet::Nats::Options& queue, const std::string& help) {
  command.BeginGroup("Fleet");
  const Flag url = command.Text("--queue", queue.url, "nats://HOST:PORT", help);
  const auto add_file = [&](const char* name, std::string& path, const char* purpose) {
    command.Text(name, path, "FILE", purpose).Needs("--queue");
  };
  add_file("--queue-credentials", queue.credentials,
           "Holds USER:PASSWORD or a token, or is NATS's .creds file");
  add_file("--queue-tls-ca", queue.tls_ca, "Speak TLS to NATS, and trust this authority");
  add_file("--queue-tls-cert", queue.tls_cert, "For mutual TLS");
  add_file("--queue-tls-key", queue.tls_key, "Its key");
  return url;
}

}  // namespace zooparity::cli
