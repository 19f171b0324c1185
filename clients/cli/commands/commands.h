#ifndef ZOOPARITY_CLIENTS_CLI_COMMANDS_COMMANDS_H_
#define ZOOPARITY_CLIENTS_CLI_COMMANDS_COMMANDS_H_

#include "clients/cli/flags/command.h"

namespace zooparity::cli {

// Each adds its subcommand, with the flags and the function that runs it.
void AddCompare(Command program);
void AddSuite(Command program);
void AddBenchmark(Command program);
void AddReplay(Command program);
void AddSweep(Command program);
void AddSelfTest(Command program);
void AddUp(Command program);
void AddServe(Command program);
void AddToken(Command program);
void AddAgent(Command program);
void AddHosts(Command program);
void AddBackends(Command program);
void AddModels(Command program);
void AddPack(Command program);
void AddRuns(Command program);
void AddSuites(Command program);
void AddRender(Command program);
void AddDoctor(Command program);
void AddCompletion(Command program);
void AddJudge(Command program);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_COMMANDS_COMMANDS_H_
