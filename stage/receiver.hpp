// The interface through which files are copied into a tree. Each file appears under its name whole,
// or not at all.
//
// Small files are stored in batches. A large file is first written to a temporary file, in parts
// that different workers may copy, and is then published under its name.
#pragma once

#include "common/base/text.hpp"
#include "common/plan/plan.hpp"
#include "stage/temp_names.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// The options that apply to all the files of one transfer.
struct CopyOptions {
  /// Goes into the transfer's temporary names, to tell them from those of any other transfer to the
  /// same destination.
  std::string tag;
  /// What to do when a file with other contents has the name. See in_the_way and backup_name.
  IfExisting existing = IfExisting::kReplace;
  /// True if the transfer will be run again after an interruption, and should then skip what it has
  /// already copied.
  bool resumable = false;
  /// Files are spread over the workers in parts of this size, where the receiver allows.
  uint64_t part_bytes = 32 * kMiB;
  /// Says whether a stage-in copies the bytes now, or only creates stubs.
  Mode mode = Mode::kWait;
  /// True if an earlier attempt with this tag may have left temporary files.
  bool is_retry = false;
  /// If true, a file at the destination that is newer than the source stays, and the copy fails
  /// with EALREADY.
  bool keeps_newer = false;
};

/// One range of a large file, which one worker copies.
struct FilePart {
  /// The TempFile::name of the file into which the range goes.
  std::string temp_file;
  uint32_t index = 0;
  Range range{};
};

/// A large file that is being written in parts, and that no reader sees yet. In S3 it is usually a
/// multipart upload.
struct TempFile {
  /// A temporary path, or whatever else identifies the file to its receiver.
  std::string name;
  uint64_t part_bytes = 0;
  /// For each part, the record that Receiver::fill returned. Empty for a part not yet copied.
  std::vector<std::string> part_records{};
  /// True if the receiver keeps holes, so that a part with no data need not be filled.
  bool keeps_holes = false;

  /// Returns one part of the file, whose whole size is `size`.
  [[nodiscard]] FilePart part(uint32_t index, uint64_t size) const {
    return {name, index, {index * part_bytes, std::min((index + 1) * part_bytes, size)}};
  }
};

/// Each Tree owns one. On backing storage, a file that the receiver has made survives a crash once
/// its directory has been synced.
class Receiver {
 public:
  virtual ~Receiver() = default;

  /// Writes each payload that has not failed to its destination, and sets its outcome. All the
  /// destinations must be in one directory.
  virtual Task<> store(std::span<Payload> payloads, const CopyOptions& options) = 0;
  /// Makes a symbolic link at `copy.destination`. ENOTSUP on storage that has none.
  virtual Async<> store_symlink(const Copy& copy, const std::string& target,
                                const CopyOptions& options) = 0;
  /// Makes `copy.destination` a hard link to `existing`. ENOTSUP on storage that has none.
  virtual Async<> store_link(const Copy& copy, const Location& existing,
                             const CopyOptions& options) = 0;

  // A larger file goes through the calls below, in order. Any worker may fill a part, but one
  // worker makes all the other calls.

  /// Creates the temporary file. If the options allow, it resumes the one that an interrupted
  /// attempt at the same copy has left, and the finished parts then have their records already.
  virtual Async<TempFile> begin(const Copy& copy, const CopyOptions& options) = 0;
  /// Copies one part from `source`. Returns its part record, which is never empty: a string by
  /// which the receiver can later check or identify the part.
  virtual Async<std::string> fill(const Copy& copy, const FilePart& part, File& source) = 0;
  /// Stores the record of part `index`, so that a retry can skip that part. In a resumable
  /// transfer, call it once that record is in `temp_file`.
  virtual Task<> record_part(const Copy& copy, const TempFile& temp_file, uint32_t index) = 0;
  /// Gives the finished file its source's attributes, and then its name.
  virtual Async<> publish(const Copy& copy, const TempFile& temp_file,
                          const CopyOptions& options) = 0;
  /// Removes a temporary file that will not be published.
  virtual Task<> abandon(const Copy& copy, const TempFile& temp_file) = 0;

  /// Removes the temporary files that earlier attempts left in `directory`. Call it once all of the
  /// directory's files have been copied.
  virtual Task<> sweep(const Location& /*directory*/, const CopyOptions& /*options*/) { co_return; }
};

/// Returns the prefix of a transfer's temporary names. Receiver::sweep finds them by it.
inline std::string temporary_prefix(const CopyOptions& options) {
  return fmt::format("{}{}.", kTemporaryPrefix, options.tag);
}

/// Returns the error, EEXIST, for a destination that existing=fail forbids to replace.
inline Error in_the_way(const Location& path) {
  return fail(EEXIST, "{} exists, and existing=fail keeps it; move it away", quote(path));
}

/// Returns the name of a file's `number`th backup, counting from 1, as with `cp --backup=numbered`.
inline Location backup_name(const Location& path, uint32_t number) {
  return path.with_suffix(fmt::format(".~{}~", number));
}

}  // namespace cistern::stage
