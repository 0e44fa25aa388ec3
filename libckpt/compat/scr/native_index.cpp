#include "libckpt/compat/scr/native_index.hpp"

#include <algorithm>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/posix.hpp"

namespace cistern::ckpt::compat::scr {
namespace {

/// A KVTree file starts with its magic number, type and version, and then its size and flags.
constexpr std::string_view kTreeSignature{"\x95\x1f\xc3\xf5\0\1\0\1", 8};
constexpr size_t kTreeHeaderBytes = 20;
constexpr int kMaxTreeDepth = 16;

/// A node of a KVTree. A key's value is stored as the key of its only child.
struct Node {
  std::string key;
  std::vector<Node> below{};

  [[nodiscard]] const Node& at(std::string_view name) const {
    static const Node kMissing;
    const auto found = std::ranges::find(below, name, &Node::key);
    return found == below.end() ? kMissing : *found;
  }
  [[nodiscard]] std::string value() const { return below.empty() ? "" : below.front().key; }
};

/// Parses a node's children: a big-endian count, and then for each child a key that ends in NUL,
/// followed by its own children.
bool unpack(std::string_view& rest, Node& node, int depth) {
  if (rest.size() < 4 || depth > kMaxTreeDepth) return false;
  uint32_t count = 0;
  for (const char byte : rest.substr(0, 4)) count = (count << 8U) | static_cast<uint8_t>(byte);
  rest.remove_prefix(4);
  for (; count > 0; --count) {
    const size_t end = rest.find('\0');
    if (end == std::string_view::npos) return false;
    node.below.push_back({std::string(rest.substr(0, end))});
    rest.remove_prefix(end + 1);
    if (!unpack(rest, node.below.back(), depth + 1)) return false;
  }
  return true;
}

Result<Node> read_tree(const std::string& path) {
  TRY_LET(contents, read_file(path, kGiB));
  std::string_view rest = contents;
  rest.remove_prefix(std::min(rest.size(), kTreeHeaderBytes));
  Node root;
  if (contents.starts_with(kTreeSignature) && unpack(rest, root, 0)) return root;
  return fail(EIO, "{} is damaged, or in a format that is not known", quote(path));
}

uint32_t count_or_zero(const std::string& text) {
  const auto count = parse_count(text);
  return count ? *count : 0;
}

uint32_t ranks_of(const std::string& prefix, int64_t id) {
  const auto map = read_tree(fmt::format("{}/.scr/scr.dataset.{}/rank2file", prefix, id));
  return map ? count_or_zero(map->at("RANKS").value()) : 0;
}

}  // namespace

std::string native_index_path(const std::string& prefix) {
  return join_path(prefix, ".scr/index.scr");
}

Result<NativeIndex> read_native_index(const std::string& prefix) {
  TRY_LET(root, read_tree(native_index_path(prefix)));
  const std::string current = root.at("CURRENT").value();
  const int64_t current_id = count_or_zero(root.at("NAME").at(current).at("DSET").value());
  NativeIndex index;
  for (const Node& entry : root.at("DSET").below) {
    const int64_t id = count_or_zero(entry.key);
    const Node& dataset = entry.at("DSET");
    index.highest_id = std::max(index.highest_id, id);
    if (entry.at("COMPLETE").value() == "1" && entry.at("FAILED").key.empty() &&
        dataset.at("FLAG_CKPT").value() == "1" && (current_id == 0 || id <= current_id)) {
      index.checkpoints.push_back({id, dataset.at("NAME").value(), ranks_of(prefix, id)});
    }
  }
  if (root.at("VERSION").value() == "2" || root.at("VERSION").value() == "1") return index;
  return fail(ENOTSUP, "{} is of a version that is not known", quote(native_index_path(prefix)));
}

}  // namespace cistern::ckpt::compat::scr
