#ifndef ZOOPARITY_SERVER_WEB_PAGES_RENDER_H_
#define ZOOPARITY_SERVER_WEB_PAGES_RENDER_H_

#include <nlohmann/json.hpp>

#include <string>

#include "server/web/http/messages.h"

namespace zooparity {

// What a Mustache template of ../templates is filled from. The template engine escapes every
// string, and an empty one counts as false. A name that an object lacks is looked up in those
// around it.
using View = nlohmann::json;

// Adds what every template may use: `root`, the relative link to the front page, and `assets`.
absl::StatusOr<std::string> Render(const std::string& name, View view, const Request& request);

// A whole page. The view has its `title`, and `poll_ms` if the page keeps itself up to date.
absl::StatusOr<Response> RenderPage(const std::string& name, View view, const Request& request);

// A style or a script.
absl::StatusOr<Response> Asset(const std::string& name);

// For a page that shows work under way, and for one that may get new entries.
inline constexpr int kBusyPollMs = 1000, kIdlePollMs = 5000;

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_PAGES_RENDER_H_
