#ifndef ZOOPARITY_SERVER_WEB_FORMS_SUBMISSION_H_
#define ZOOPARITY_SERVER_WEB_FORMS_SUBMISSION_H_

#include <map>
#include <string>
#include <vector>

#include "server/api/api.h"
#include "server/engine/request/fields.h"
#include "server/web/http/messages.h"

namespace zooparity {

// The form has a field for each of these, named by its flag, and one named "label". A list or a map
// has an entry on each line.
std::vector<RequestField> FormFields(Api& api);
inline constexpr const char* kLabelField = "label";

struct Submitted {
  // Empty if it was refused.
  std::string run_id;
  absl::Status status;
  // By the form's field. One that belongs to no field is under "".
  std::map<std::string, std::string> refusals;
};

Submitted SubmitForm(const UrlFields& form, Api& api);

// Submits the same work with the same seed. The new run is ad hoc, since the old one's commit and
// branch would put it into their trends as the latest run.
absl::StatusOr<v1::Run> RunAgain(const std::string& run_id, Api& api);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_FORMS_SUBMISSION_H_
