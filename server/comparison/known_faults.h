#ifndef ZOOPARITY_SERVER_COMPARISON_KNOWN_FAULTS_H_
#define ZOOPARITY_SERVER_COMPARISON_KNOWN_FAULTS_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// As a shell pattern. An empty one matches anything, and a name that has brackets matches itself.
bool Matches(const std::string& pattern, const std::string& name);

// Sets Finding.known_as on each finding that matches one of the request's known faults.
void MarkKnownFaults(v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_COMPARISON_KNOWN_FAULTS_H_
