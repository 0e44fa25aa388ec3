// The one interface through which staging sees the buffer and backing storage.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/async/task.hpp"
#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/base/range.hpp"
#include "common/plan/object_path.hpp"
#include "common/plan/plan.hpp"
#include "common/system/creation_mode.hpp"
#include "common/system/posix.hpp"

namespace cistern::stage {

enum class Kind : uint8_t { kFile, kDirectory, kSymlink, kOther };
enum class Links : uint8_t { kFollow, kKeep };

/// From the mode of stat(2).
Kind kind_of(uint32_t mode);

enum class OpenMode : uint8_t {
  kRead,
  kUpdate,  // Writes into a file that exists.
  kCreate,  // Makes a file that must not exist, open to its owner alone.
};

struct Info {
  Kind kind = Kind::kOther;
  uint32_t permissions = 0;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
  /// In the buffer, the fingerprint of the path that a file came from, until it is changed.
  uint64_t origin = 0;
  /// In the buffer, what `Tree::drain_tag` has left on it.
  uint64_t drain_tag = 0;
  /// Differs after a change that leaves the size and time alone. A file system has none, so a copy
  /// that is made at once does not fail over a chmod. See exact_version.
  uint64_t version = 0;
  /// Its number of names, and what those have in common.
  uint32_t links = 1;
  uint64_t identity = 0;
  /// It has enough holes to be worth a search.
  bool sparse = false;
  int64_t ctime_ns = 0;
  /// Known in the buffer alone. See meta::Attributes.
  bool unfinished = false;
  /// On a file system, the inode's number.
  uint64_t inode = 0;
  /// When a job wrote it, if that is known. A program can set `mtime_ns` to any time.
  int64_t written_ns = 0;
  CreationMode creation{};

  /// What to keep as `version` for a file that will be read long after it was found. A file
  /// system's is the ctime: no program can set it, and unlike the device's number, and on some
  /// mounts the inode's, it is the same on every client.
  [[nodiscard]] uint64_t exact_version() const {
    return version != 0 ? version : static_cast<uint64_t>(ctime_ns);
  }
  [[nodiscard]] bool has_contents_of(const Info& earlier) const {
    // The ctime also moves when another name of the same file comes or goes.
    const bool relinked = inode != 0 && inode == earlier.inode && links != earlier.links;
    return size == earlier.size && mtime_ns == earlier.mtime_ns &&
           (version == earlier.version || exact_version() == earlier.version || relinked);
  }
};

constexpr bool is_sparse(uint64_t size, uint64_t stored_bytes) {
  return size >= stored_bytes + (64 * kKiB);
}

struct Entry {
  std::string name;
  /// Links are not followed.
  Result<Info> info;
};

/// A directory that is read a page at a time, so that its size does not matter.
class Listing {
 public:
  virtual ~Listing() = default;

  /// Empty at the end.
  virtual Async<std::vector<Entry>> next() = 0;
};

/// Its destructor never blocks, and reports nothing. Whoever has written must call close().
class File {
 public:
  virtual ~File() = default;

  /// Short only at the end of the file.
  virtual Async<size_t> read(uint64_t offset, ByteSpan into) = 0;
  virtual Async<> write(uint64_t offset, ByteView bytes) = 0;
  virtual Async<> resize(uint64_t size) = 0;
  virtual Async<> sync() = 0;
  /// The last call. NFS and Lustre may report a failed write only here, even after a good sync.
  virtual Async<> close() { co_return kDone; }

  /// The first stretch of `within` that is no hole. Empty, and at its end, if there is none.
  virtual Async<Range> find_data(Range within) { co_return within; }
};

/// A file on its way from one tree to another.
struct Copy {
  std::string source;
  std::string destination;
  /// The source's, when it was found.
  Info info;
  /// It may replace a file that was last written by then, even if that is newer than its source.
  int64_t replaces_ns = 0;
};

/// A file that is small enough to be moved whole, together with others.
struct Payload {
  Copy copy;
  Bytes contents{};
  /// Nothing more is done for one that has failed.
  Status outcome = kDone;
};

/// A file whose name goes ahead of its bytes.
struct Stub {
  Copy copy;
  /// What is no hole.
  std::vector<Range> data{};
};

class Receiver;

/// A run of a file's bytes, and a descriptor through which they can be read, if there is one.
struct SegmentHandle {
  uint64_t length = 0;
  Fd file{};
  uint64_t offset = 0;
  /// Each read of it takes a round trip to another node.
  bool is_remote = false;
};

/// A namespace. Errors carry the errno that POSIX would give, and name the path.
///
/// Where each node's client caches names and attributes, ENOENT still comes from the server, and so
/// does all that stat, list, scan and read_symlink say of a path's last name. For a directory above
/// that name which another node may have replaced, call revalidate first.
class Tree {
 public:
  virtual ~Tree() = default;

  virtual Async<Info> stat(const std::string& path, Links links) = 0;
  virtual Async<std::vector<std::string>> list(const std::string& directory) = 0;
  virtual Async<std::unique_ptr<Listing>> scan(const std::string& directory) = 0;
  virtual Async<std::string> read_symlink(const std::string& path) = 0;
  virtual Async<std::unique_ptr<File>> open(const std::string& path, OpenMode access) = 0;

  /// Forgets what this node has cached about each name in `path`.
  virtual Task<> revalidate(const std::string& /*path*/) { co_return; }

  /// Opens a copy's source to read one stretch of it, from start to end.
  virtual Async<std::unique_ptr<File>> open_part(const Copy& copy, Range /*range*/) {
    return open(copy.source, OpenMode::kRead);
  }

  /// Reads the contents of each, whose source must still be as its info says.
  virtual Task<> load(std::span<Payload> payloads);
  /// How files come to be here.
  virtual Receiver& receiver() = 0;

  /// These two make something that `stamp` will finish as a copy of `like`. Meanwhile it is no more
  /// open than it will be, but to its owner.
  virtual Async<std::unique_ptr<File>> create_like(const std::string& path, const Info& /*like*/) {
    return open(path, OpenMode::kCreate);
  }
  virtual Async<> make_directory_like(const std::string& path, const Info& /*like*/) {
    return make_directory(path);
  }

  virtual Async<> make_directory(const std::string& path) = 0;
  virtual Async<> make_symlink(const std::string& target, const std::string& path) = 0;
  /// Gives a file another name, which must be free. ENOTSUP where there are no hard links.
  virtual Async<> link(const std::string& existing, const std::string& path) = 0;
  /// Sets the permissions, time and origin or, if `info` is a link's, the link's own time. It
  /// does not fail because storage refuses to keep such things.
  virtual Async<> stamp(const std::string& path, const Info& info) = 0;
  virtual Async<> rename(const std::string& from, const std::string& to) = 0;
  /// Removes a file, a link or an empty directory.
  virtual Async<> remove(const std::string& path) = 0;
  virtual Async<> sync_directory(const std::string& path) = 0;

  /// Makes files in one directory, all or none, whose bytes are read from their sources later.
  virtual Async<> create_stubs(std::span<const Stub> /*stubs*/, bool /*cached*/) {
    co_return fail(ENOTSUP);
  }
  /// Tells a cache what a directory or link in it stands for.
  virtual Async<> bind(const Copy& /*copy*/) { co_return fail(ENOTSUP); }

  /// Swaps two names at once. Many file systems cannot.
  virtual Async<> exchange(const std::string& /*one*/, const std::string& /*other*/) {
    co_return fail(ENOTSUP);
  }

  /// Opens a file to write, making it if need be, and locks it until it is closed. EAGAIN if
  /// somebody else has. The holder may remove it. Its sync fails once the lock has been lost.
  virtual Async<std::unique_ptr<File>> lock(const std::string& /*path*/) {
    co_return fail(ENOTSUP);
  }

  /// The bytes of a file from `offset`, for as far as they lie together.
  virtual Async<SegmentHandle> open_segment(const std::string& /*path*/, uint64_t /*offset*/) {
    co_return fail(ENOTSUP);
  }

  /// Leaves a number with a file, until it next changes. It does nothing if the file is no longer
  /// as `info` says, or the tree has nowhere to keep one.
  virtual Task<> drain_tag(const Info& /*info*/, uint64_t /*drain_tag*/) { co_return; }

  /// The path without links, as far as it exists.
  virtual Task<std::string> real_path(const std::string& path) { co_return path; }

  /// The node that can read a file at `offset` without the network, if there is one.
  virtual Task<std::optional<NodeId>> holder(const std::string& /*path*/, uint64_t /*offset*/) {
    co_return std::nullopt;
  }
};

/// The kinds of backing storage.
struct Backing {
  Tree& files;
  /// Serves the paths that start with kObjectScheme.
  Tree* objects = nullptr;

  [[nodiscard]] Tree& of(const std::string& path) const {
    return objects != nullptr && is_object_path(path) ? *objects : files;
  }
};

/// Both sides of staging. A path says which it is on: those in the buffer start with '$'.
struct Trees {
  Tree& buffer;
  Backing backing;

  static bool in_buffer(const std::string& path) { return path.starts_with('$'); }
  [[nodiscard]] Tree& of(const std::string& path) const {
    return in_buffer(path) ? buffer : backing.of(path);
  }
};

inline constexpr std::string_view kTemporaryPrefix = ".cistern-";
/// A part for a temporary name, different at each call on any node. A name that is used twice may
/// still mean the first file to another node's client, or to a worker that was given up for dead.
std::string unique_suffix();

/// Makes a directory and its missing parents, durably. True if the directory is new. It is made as
/// a copy of `like` if that is a directory, and all else as by mkdir under the umask of `like`.
Async<bool> make_directories(Tree& tree, const std::string& path, const Info& like);
Async<bool> make_directories(Tree& tree, const std::string& path);
/// What a program under `umask` gets from a plain open(2) or mkdir(2).
Info made_under(uint32_t umask, Kind kind, int64_t now_ns = 0);
/// How to get to `path` from `directory`, going by their text alone.
std::string relative_path(const std::string& path, const std::string& directory);
/// Removes a tree without following links. A missing one is already removed.
Async<> remove_all(Tree& tree, const std::string& path);

/// ESTALE.
Error changed(const std::string& source);
/// That error, if the source is no longer as it was found.
Async<> check_unchanged(Tree& tree, const Copy& copy);
/// Fills `into` from a copy's source, or gives that error.
Async<> read_unchanged(Tree& tree, const Copy& copy, uint64_t offset, ByteSpan into);

Async<std::string> read_text(Tree& tree, const std::string& path);
/// Returns once all that was written to `file` is stored, and closes it.
Async<> sync_and_close(File& file);
/// Makes a new file and syncs it.
Async<> write_new(Tree& tree, const std::string& path, ByteView contents);
/// The same for one that is to have the permissions and time of `like`.
Async<> write_like(Tree& tree, const std::string& path, ByteView contents, const Info& like);

}  // namespace cistern::stage
