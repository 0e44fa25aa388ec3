// bbctl export: one version as a single flat HDF5 file, which appears whole or not at all.
#include "libckpt/restore/export.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "bbctl/commands.hpp"
#include "bbctl/meter.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/stored.hpp"
#include "common/base/text.hpp"

namespace cistern::bbctl {
namespace {

Result<StoredVersion> choose_version(const std::string& directory) {
  TRY_LET(versions, require_stored(directory));
  if (versions.front().name != versions.back().name) {
    return fail(EINVAL, "{} holds several checkpoints; name one, as in {}", quote(directory),
                quote(join_path(directory, versions.front().name)));
  }
  const auto latest = std::ranges::find_if(versions, &StoredVersion::latest);
  return latest != versions.end() ? *latest : versions.front();
}

Status check_target(const std::string& file) {
  std::error_code unknown;
  const std::filesystem::path path = std::filesystem::absolute(file, unknown);
  const auto found = std::filesystem::symlink_status(path, unknown);
  if (exists(found) && !is_regular_file(found))
    return fail(EINVAL, "{} is not a plain file", quote(file));
  if (exists(found) && std::filesystem::exists(path.parent_path() / kManifestName, unknown)) {
    return fail(EEXIST, "{} may be part of a checkpoint; export to another place", quote(file));
  }
  return kDone;
}

Status write_flat(const StoredVersion& stored, const std::string& temp_file,
                  const std::string& file) {
  TRY_LET(fd, open_file(temp_file, O_WRONLY | O_CREAT | O_EXCL, 0666));
  const auto warnings = [&] {
    Meter meter("exporting", stored.bytes());
    return ckpt::export_version(stored.found.directory.text(), *stored.found.manifest, temp_file,
                                [&](uint64_t bytes) { meter.advance(bytes); });
  }();
  TRY(warnings);
  for (const std::string& warning : *warnings) print_warning(warning);
  if (::fsync(fd.get()) != 0 || ::rename(temp_file.c_str(), file.c_str()) != 0) {
    return fail(errno).within("cannot write " + quote(file));
  }
  return kDone;
}

}  // namespace

Result<int> export_flat(const StoredOptions& options) {
  TRY_LET(stored, choose_version(options.directory));
  TRY(stored.found.manifest);
  TRY(check_target(options.file));
  const std::string temp_file = fmt::format("{}.{}.part", options.file, ::getpid());
  if (const Status written = write_flat(stored, temp_file, options.file); !written) {
    ::unlink(temp_file.c_str());
    return written.error();
  }
  fmt::print("{} {}: written to {}\n", printable(stored.name), stored.number,
             printable(options.file));
  return 0;
}

}  // namespace cistern::bbctl
