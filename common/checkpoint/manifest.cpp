#include "common/checkpoint/manifest.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"

namespace cistern {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ManifestFile, name, size, checksums)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ManifestLink, name, path)

// NOLINTBEGIN(misc-use-anonymous-namespace): they are found by their argument's namespace.
/// The blocks are stored as three flat lists, which cost a fraction of a list of objects to read.
static void to_json(nlohmann::json& json, const SavedRegion& region) {
  std::vector<uint64_t> file_offsets;
  std::vector<int64_t> offsets;
  std::vector<int64_t> counts;
  for (const SavedBlock& block : region.blocks) {
    file_offsets.push_back(block.file_offset);
    offsets.insert(offsets.end(), block.offset.begin(), block.offset.end());
    counts.insert(counts.end(), block.count.begin(), block.count.end());
  }
  json["name"] = region.name;
  json["type"] = region.type;
  json["shape"] = region.shape;
  json["file_offsets"] = file_offsets;
  json["offsets"] = offsets;
  json["counts"] = counts;
}

static void from_json(const nlohmann::json& json, SavedRegion& region) {
  json.at("name").get_to(region.name);
  json.at("type").get_to(region.type);
  json.at("shape").get_to(region.shape);
  const nlohmann::json& offsets = json.at("offsets");
  const nlohmann::json& counts = json.at("counts");
  size_t next = 0;
  for (const nlohmann::json& file_offset : json.at("file_offsets")) {
    SavedBlock block{static_cast<uint32_t>(region.blocks.size()), file_offset, {}, {}};
    for (size_t d = 0; d < std::max<size_t>(region.shape.size(), 1); ++d, ++next) {
      block.offset.push_back(offsets.at(next));
      block.count.push_back(counts.at(next));
    }
    region.blocks.push_back(std::move(block));
  }
}
// NOLINTEND(misc-use-anonymous-namespace)

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, kind, name, version, sequence, ranks, regions, files)

namespace {

constexpr const char* kFormatKey = "cistern_format";
constexpr const char* kChecksumKey = "checksum";
constexpr const char* kLabelKey = "label";
constexpr const char* kLinksKey = "links";
constexpr size_t kMaxNameBytes = 200;

/// The checksum covers the document with sorted keys and no spaces, so reformatting does no harm.
uint32_t checksum_of(const nlohmann::json& document) { return crc32c(bytes_of(document.dump())); }

}  // namespace

std::string format_manifest(const Manifest& manifest) {
  nlohmann::json document = manifest;
  if (!manifest.label.empty()) document[kLabelKey] = manifest.label;
  if (!manifest.links.empty()) document[kLinksKey] = manifest.links;
  document[kFormatKey] = kManifestFormat;
  document[kChecksumKey] = checksum_of(document);
  return document.dump() + "\n";
}

Result<Manifest> parse_manifest(std::string_view text) {
  try {
    nlohmann::json document = nlohmann::json::parse(text);
    const auto checksum = document.at(kChecksumKey).get<uint32_t>();
    document.erase(kChecksumKey);
    if (checksum != checksum_of(document)) return fail(EIO, "it fails its checksum");
    if (const auto format = document.at(kFormatKey).get<uint32_t>(); format != kManifestFormat) {
      return fail(ENOTSUP, "it has format {}, and this version of Cistern reads format {}", format,
                  kManifestFormat);
    }
    auto manifest = document.get<Manifest>();
    if (document.contains(kLabelKey)) document.at(kLabelKey).get_to(manifest.label);
    if (document.contains(kLinksKey)) document.at(kLinksKey).get_to(manifest.links);
    return manifest;
  } catch (const nlohmann::json::exception& error) {
    return fail(EIO, "it is not a checkpoint manifest ({})", printable(error.what()));
  }
}

bool is_utf8(std::string_view text) {
  try {
    nlohmann::json(text).dump();
    return true;
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

Status check_name(std::string_view name) {
  if (!name.empty() && name.size() <= kMaxNameBytes && !name.starts_with('.') &&
      name.find('/') == std::string_view::npos && printable(name) == name && is_utf8(name)) {
    return kDone;
  }
  return fail(EINVAL,
              "{} cannot be a name; use up to {} bytes of UTF-8 with no '/', no control "
              "characters and no leading '.'",
              quote(name.substr(0, kMaxNameBytes)), kMaxNameBytes);
}

Status check_file_name(std::string_view path) {
  const auto names = split(path, '/');
  if (names.front().empty() || std::ranges::count(names, "..") > 0 || !is_utf8(path)) {
    return fail(EINVAL,
                "{} cannot be a checkpoint's file; use a relative path in UTF-8, with no '..'",
                quote(path));
  }
  if (names.front() == kManifestName || names.front().starts_with("cistern.")) {
    return fail(EINVAL, "a checkpoint keeps {} and cistern.* for itself; put {} in a directory",
                kManifestName, quote(path));
  }
  return kDone;
}

}  // namespace cistern
