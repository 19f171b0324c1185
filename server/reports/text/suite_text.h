#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_SUITE_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_SUITE_TEXT_H_

#include <string>
#include <vector>

#include "server/reports/common/table.h"
#include "zooparity/v1/suite.pb.h"

// A suite's results in words. The terminal, JUnit and Markdown all show these.

namespace zooparity {

// "resnet18_v1, seed 1".
std::string TitleOf(const v1::CaseResult& result);

// "FAIL: nightly: 1 fail, 5 pass; findings: 1 new, 2 fixed".
std::string Headline(const v1::SuiteReport& report);

// The findings, budgets and kernels of a case, a line or a few for each. Empty if there are none.
std::string DescribeCase(const v1::CaseResult& result, bool with_details);

// The line that a terminal shows when a case has ended, with its details indented below.
std::string AnnounceCase(const v1::CaseResult& result);

// What follows the summary of a single run: its findings against the baseline, which may be null,
// and the known faults and budgets. Empty, or begins with a blank line.
std::string DescribeGate(const v1::CaseResult& result, const v1::SuiteReport* baseline);

// The notes that concern the whole suite.
std::vector<std::string> NotesOn(const v1::SuiteReport& report);

// Each case as it is announced, the notes, and the headline.
std::string DescribeSuite(const v1::SuiteReport& report);

// A heading, and then a row for each side of each case. `against` may be null.
std::vector<Row> ResultRows(const v1::SuiteReport& report, const v1::SuiteReport* against);

// What each side ran on.
std::vector<Row> MachineRows(const v1::SuiteReport& report, const v1::SuiteReport* against);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_SUITE_TEXT_H_
