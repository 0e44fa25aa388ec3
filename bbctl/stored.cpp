#include "bbctl/stored.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "common/base/text.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::bbctl {
namespace {

namespace filesystem = std::filesystem;

StoredVersion describe(stage::Version version) {
  std::error_code unknown;
  const filesystem::path real = filesystem::weakly_canonical(version.directory.text(), unknown);
  const bool latest =
      filesystem::equivalent(real, real.parent_path() / stage::kLatestName, unknown);
  if (version.manifest)
    return {version.manifest->name, version.manifest->version, latest, std::move(version)};
  return {real.parent_path().filename(), std::strtoll(real.filename().c_str(), nullptr, 10), latest,
          std::move(version)};
}

}  // namespace

uint64_t StoredVersion::bytes() const {
  uint64_t total = 0;
  if (!found.manifest) return total;
  for (const ManifestFile& file : found.manifest->files) total += file.size;
  return total;
}

Result<std::vector<StoredVersion>> find_stored(const std::string& written) {
  const Location directory = Location::parse(written);
  if (directory.in_object_store()) {
    return fail(
        ENOTSUP,
        "this command reads no S3; copy {} to a directory, or stage it in under 'bbctl run'",
        quote(directory));
  }
  InlinePool pool;
  const auto tree = stage::make_posix_tree(pool);
  TRY_LET(names, run_blocking(tree->list(directory)));
  std::vector<StoredVersion> stored;
  if (std::ranges::count(names, kManifestName) > 0) {
    stored.push_back(describe(run_blocking(stage::read_version(*tree, directory))));
    return stored;
  }
  TRY_LET(own, run_blocking(stage::list_versions(*tree, directory)));
  // A checkpoint's name may be a number too.
  if (std::ranges::count(names, stage::kLatestName) > 0 ||
      std::ranges::any_of(
          own, [](const stage::Version& one) { return one.manifest.code() != ENOENT; })) {
    std::ranges::transform(own, std::back_inserter(stored), describe);
    return stored;
  }
  for (const std::string& name : names) {
    auto versions = run_blocking(stage::list_versions(*tree, join_path(directory, name)));
    if (versions.code() == ENOTDIR || name.starts_with('.')) continue;
    TRY(versions);
    std::ranges::transform(*versions, std::back_inserter(stored), describe);
  }
  return stored;
}

Result<std::vector<StoredVersion>> require_stored(const std::string& directory) {
  TRY_LET(stored, find_stored(directory));
  if (stored.empty()) return fail(ENOENT, "{} holds no checkpoint", quote(directory));
  return std::move(stored);
}

}  // namespace cistern::bbctl
