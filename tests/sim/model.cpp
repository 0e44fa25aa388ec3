#include "tests/sim/model.hpp"

#include <algorithm>
#include <charconv>

#include "tests/fakes/fake_buffer.hpp"

namespace cistern::sim {

std::string contents_of(uint32_t file) {
  const uint32_t mixed = file * 2'654'435'761U;
  return fmt::format("{} ", file) +
         fakes::pattern((mixed >> 8U) % (file % 4 == 0 ? 150'000 : 5000), file);
}

std::string part_of(uint64_t sequence, uint32_t rank) {
  return contents_of(static_cast<uint32_t>(1'000'000 + (sequence * 16) + rank));
}

std::string FileModel::violation(std::string_view contents, uint64_t crashes) const {
  if (contents == versions.back()) return {};
  if (is_certain(crashes)) return "is not as it was last written";
  if (std::ranges::count(versions, contents) > 0) return {};
  const auto [shortest, longest] = std::ranges::minmax_element(versions, {}, &std::string::size);
  if (contents.size() < shortest->size() || contents.size() > longest->size())
    return fmt::format("has {} bytes, which it never had", contents.size());
  for (size_t at = 0; at < contents.size(); ++at) {
    const auto had_it = [&](const std::string& one) {
      return at < one.size() && one[at] == contents[at];
    };
    // A write past the end of a file that has been rolled back leaves a hole.
    const bool hole = contents[at] == '\0' && at >= shortest->size() && versions.size() > 2;
    if (!hole && std::ranges::none_of(versions, had_it))
      return fmt::format("has a byte at {} that was never written there", at);
  }
  return {};
}

std::string NameModel::violation(std::string_view contents) const {
  const auto is_cut_from = [&](uint32_t truncated) {
    return contents_of(truncated).starts_with(contents);
  };
  if (std::any_of(maybe_truncated.lower_bound(last_synced), maybe_truncated.end(), is_cut_from))
    return {};
  uint32_t file = 0;
  std::from_chars(contents.begin(), contents.end(), file);
  if (contents != contents_of(file)) return "has changed";
  return file < last_synced ? "has gone back" : "";
}

}  // namespace cistern::sim
