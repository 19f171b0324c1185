#ifndef ZOOPARITY_SERVER_WEB_PAGES_VIEW_PARTS_H_
#define ZOOPARITY_SERVER_WEB_PAGES_VIEW_PARTS_H_

#include <string>
#include <utility>
#include <vector>

#include "server/metrics/side_gauges.h"
#include "server/web/pages/render.h"
#include "zooparity/v1/service.pb.h"

// The parts of a view that several pages have.

namespace zooparity {

// A `word` and its `style`. Only "pass" is green, and a word that is not known is a warning.
View Badge(const std::string& word);
View BadgeOf(const v1::Run& run);
View BadgeOf(Standing::Status status);

// For time.html. Null if it is not set.
View TimeOf(const google::protobuf::Timestamp& time);
// For progress.html.
View ProgressOf(const v1::Progress& progress);

using LabelMap = google::protobuf::Map<std::string, std::string>;
// Each `name` and `value`, sorted.
View LabelsOf(const LabelMap& labels);
// The `commit`, cut short if it is a hash, the `branch` and the `pull_request`.
View OriginOf(const LabelMap& labels);

// What a list or a page says of a run without reading its report.
View SummaryOf(const v1::Run& run);

// The options of a <select>, from pairs of a value and its text.
View OptionsOf(const std::vector<std::pair<std::string, std::string>>& options,
               const std::string& chosen);

// The labels that a list's query asks for, in its `label`: NAME=VALUE, with commas between them.
absl::Status ReadLabelFilter(const UrlFields& query, LabelMap& labels);
// The queries of a list's `older` and `newest` pages, where it has them.
View PagingOf(const UrlFields& query, const std::string& next_page_token);

std::string DiffLink(const std::string& before, const std::string& after);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_PAGES_VIEW_PARTS_H_
