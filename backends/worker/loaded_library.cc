#include "backends/worker/loaded_library.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <set>

namespace zooparity {

std::vector<std::string> LoadedFiles(const std::string& soname, const std::string& symbol) {
  Dl_info source{};
  if (dladdr(dlsym(RTLD_DEFAULT, symbol.c_str()), &source) == 0) return {};
  std::set<std::string> loaded;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* names) {
        static_cast<std::set<std::string>*>(names)->insert(object->dlpi_name);
        return 0;
      },
      &loaded);

  std::vector<std::string> files = {source.dli_fname};
  const std::string stem = soname.substr(0, soname.find(".so"));
  for (const std::filesystem::path file : loaded) {
    if (file != files[0] && file.filename().native().starts_with(stem)) files.push_back(file);
  }
  return files;
}

}  // namespace zooparity
