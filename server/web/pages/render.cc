#include "server/web/pages/render.h"

#include <kainjow/mustache.hpp>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/web/pages/embedded.h"

namespace zooparity {
namespace {

namespace mustache = kainjow::mustache;

constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

mustache::data DataOf(const View& view) {
  if (view.is_object()) {
    mustache::data object;
    for (const auto& entry : view.items()) object[entry.key()] = DataOf(entry.value());
    return object;
  }
  if (view.is_array()) {
    mustache::data list(mustache::data::type::list);
    for (const View& item : view) list.push_back(DataOf(item));
    return list;
  }
  if (view.is_number()) return {view.dump()};
  if (!view.is_string()) return {view.is_boolean() && view.get<bool>()};
  const auto& text = view.get_ref<const std::string&>();
  return text.empty() ? mustache::data(false) : mustache::data(Printable(text));
}

// The library would look for a partial among the data, where a user's text could pose as one.
class Context final : public mustache::context<std::string> {
 public:
  using context::context;

  const mustache::data* get_partial(const std::string& name) const override {
    return &partials_.try_emplace(name, std::string(EmbeddedFile(name).value())).first->second;
  }

 private:
  mutable std::map<std::string, mustache::data> partials_;
};

// Links are relative, since a proxy may put a prefix before each path.
std::string RootFrom(const std::string& path) {
  std::string root;
  for (int64_t depth = std::ranges::count(path, '/'); depth > 1; --depth) root += "../";
  return root.empty() ? "./" : root;
}

}  // namespace

absl::StatusOr<std::string> Render(const std::string& name, View view, const Request& request) {
  view["root"] = RootFrom(request.path);
  view["assets"] = absl::StrCat(RootFrom(request.path), "assets/", EmbeddedDigest());
  view["browser_key"] = request.key;
  view["version"] = ProjectVersion();
  const mustache::data data = DataOf(view);
  Context context(&data);
  mustache::mustache page{std::string(EmbeddedFile(name).value())};
  std::string text = page.render(context);
  if (!page.is_valid()) return absl::InternalError(absl::StrCat(name, ": ", page.error_message()));
  return text;
}

absl::StatusOr<Response> RenderPage(const std::string& name, View view, const Request& request) {
  ASSIGN_OR_RETURN(std::string html, Render(name, std::move(view), request));
  return Response{.content_type = "text/html; charset=utf-8",
                  .body = std::move(html),
                  .headers = {{"Content-Security-Policy", kPolicy}}};
}

absl::StatusOr<Response> Asset(const std::string& name) {
  const std::optional<std::string_view> text = EmbeddedFile(name);
  if (!text || name.ends_with(".html")) return absl::NotFoundError("there is no such asset");
  return Response{.content_type = name.ends_with(".css") ? "text/css; charset=utf-8"
                                                         : "text/javascript; charset=utf-8",
                  .body = std::string(*text),
                  .headers = {{"Cache-Control", "private, max-age=31536000, immutable"}}};
}

}  // namespace zooparity
