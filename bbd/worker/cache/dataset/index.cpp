#include "bbd/worker/cache/dataset/index.hpp"

#include <algorithm>
#include <cstring>

#include "common/base/text.hpp"

namespace cistern::dataset {

const char* Index::target(ItemId link) const { return name(link) + std::strlen(name(link)) + 1; }

std::optional<ItemId> Index::find(ItemId directory, std::string_view wanted) const {
  const Item& parent = items[directory];
  if (!S_ISDIR(parent.mode)) return std::nullopt;
  const auto entries = std::span(items).subspan(parent.first, parent.size);
  const auto name_of_item = [this](const Item& item) { return std::string_view(&text[item.name]); };
  const auto found = std::ranges::lower_bound(entries, wanted, {}, name_of_item);
  if (found == entries.end() || name_of_item(*found) != wanted) return std::nullopt;
  return parent.first + static_cast<ItemId>(found - entries.begin());
}

ItemId Index::file_at(uint64_t offset) const {
  return static_cast<ItemId>(std::ranges::upper_bound(items, offset, {}, &Item::end) -
                             items.begin());
}

Location Index::path(ItemId id, const Location& top) const {
  std::string rest;
  for (; id != 0; id = items[id].parent) rest = rest.empty() ? name(id) : join_path(name(id), rest);
  return rest.empty() ? top : join_path(top, rest);
}

}  // namespace cistern::dataset
