#ifndef ZOOPARITY_JUDGE_LIVE_JUDGE_H_
#define ZOOPARITY_JUDGE_LIVE_JUDGE_H_

#include <iosfwd>

namespace zooparity {

// Passes the operations of a step that is still running, window by window, so that its recorder can
// let go of their tensors. It fails nothing: the recorder keeps whatever does not pass, for the
// audit of its trace. It answers each wire.LiveRequest until `requests` ends.
void JudgeLiveWindows(std::istream& requests, std::ostream& replies);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_LIVE_JUDGE_H_
