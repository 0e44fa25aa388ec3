// How files come to be in a tree: each under its name whole, or not at all.
#pragma once

#include "common/base/text.hpp"
#include "common/plan/plan.hpp"
#include "stage/temp_names.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// What holds for all the files of one transfer.
struct CopyOptions {
  /// Sets its temporary names apart from any other's at the same destination.
  std::string tag;
  /// For a name that a file with other contents has: see in_the_way and backup_name.
  IfExisting existing = IfExisting::kReplace;
  /// If it is interrupted it will be run again, and should then go on from where it was.
  bool resumable = false;
  /// Files are spread over the workers in parts of this size, where the receiver allows.
  uint64_t part_bytes = 32 * kMiB;
  Mode mode = Mode::kWait;
  /// An earlier attempt with this tag may have left temporary files.
  bool is_retry = false;
  /// A file that is newer than its copy's source stays, and the copy fails with EALREADY.
  bool keeps_newer = false;
};

/// One worker's share of a file.
struct FilePart {
  /// The draft's name.
  std::string temp_file;
  uint32_t index = 0;
  Range range{};
};

/// A file that is being made in parts, and that no reader sees yet.
struct TempFile {
  /// A temporary path, or whatever else its receiver knows it by.
  std::string name;
  uint64_t part_bytes = 0;
  /// For each part, what `fill` gave for it. Empty until then.
  std::vector<std::string> part_records{};
  /// A part that is all hole need not be filled.
  bool keeps_holes = false;

  [[nodiscard]] FilePart part(uint32_t index, uint64_t size) const {
    return {name, index, {index * part_bytes, std::min((index + 1) * part_bytes, size)}};
  }
};

/// On backing storage, what it has made survives a crash once its directory has been synced.
class Receiver {
 public:
  virtual ~Receiver() = default;

  /// Puts each in its place, and notes how that went. They are all for one directory.
  virtual Task<> store(std::span<Payload> payloads, const CopyOptions& options) = 0;
  /// These two give ENOTSUP where there are no such links.
  virtual Async<> store_symlink(const Copy& copy, const std::string& target,
                                const CopyOptions& options) = 0;
  virtual Async<> store_link(const Copy& copy, const Location& existing,
                             const CopyOptions& options) = 0;

  // A larger file goes through the rest. Any worker may fill a part, and one does all else.

  /// Takes up what an interrupted attempt has left of the same copy, if the terms allow.
  virtual Async<TempFile> begin(const Copy& copy, const CopyOptions& options) = 0;
  /// Its value is a receipt, which is never empty.
  virtual Async<std::string> fill(const Copy& copy, const FilePart& part, File& source) = 0;
  /// Comes after a part has its receipt, if the terms are resumable.
  virtual Task<> remember(const Copy& copy, const TempFile& temp_file, uint32_t index) = 0;
  /// Gives it its source's attributes, and then its name.
  virtual Async<> publish(const Copy& copy, const TempFile& temp_file,
                          const CopyOptions& options) = 0;
  virtual Task<> abandon(const Copy& copy, const TempFile& temp_file) = 0;

  /// Removes what earlier attempts left in `directory`, once all of its files have arrived.
  virtual Task<> sweep(const Location& /*directory*/, const CopyOptions& /*options*/) { co_return; }
};

/// What the names of a transfer's temporary files start with. Receiver::sweep goes by it.
inline std::string temporary_prefix(const CopyOptions& options) {
  return fmt::format("{}{}.", kTemporaryPrefix, options.tag);
}

inline Error in_the_way(const Location& path) {
  return fail(EEXIST, "{} exists, and existing=fail keeps it; move it away", quote(path));
}

/// Where the `number`th backup of a file goes, counting from 1, as with `cp --backup=numbered`.
inline Location backup_name(const Location& path, uint32_t number) {
  return path.with_suffix(fmt::format(".~{}~", number));
}

}  // namespace cistern::stage
