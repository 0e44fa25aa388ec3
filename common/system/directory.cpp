#include "common/system/directory.hpp"

#include <algorithm>
#include <filesystem>

#include "common/base/text.hpp"

namespace cistern {

Result<std::vector<std::string>> list_directory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return fail(error.value()).within("cannot list " + quote(path));
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> names_in(const std::string& path) {
  auto names = list_directory(path);
  return names ? std::move(*names) : std::vector<std::string>();
}

}  // namespace cistern
