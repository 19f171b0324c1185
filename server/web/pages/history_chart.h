#ifndef ZOOPARITY_SERVER_WEB_PAGES_HISTORY_CHART_H_
#define ZOOPARITY_SERVER_WEB_PAGES_HISTORY_CHART_H_

#include <vector>

#include "server/web/pages/onset.h"
#include "server/web/pages/render.h"

namespace zooparity {

// One figure of kDriftRules over the runs, on a log axis, with a line for each side. Positions are
// in percent, so the drawing fits any width. Null if no run has a figure that such an axis can
// show.
View ChartOf(const std::vector<RunFigures>& runs, size_t rule);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_PAGES_HISTORY_CHART_H_
