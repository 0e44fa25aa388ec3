#include "bbd/worker/client/buffer_tree.hpp"

#include <sys/stat.h>

#include <charconv>
#include <deque>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/plan/plan.hpp"
#include "stage/temp_file_receiver.hpp"

namespace cistern::client {
namespace {

using metadata::Attributes;
using stage::Links;

constexpr int kMaxLinksFollowed = 40;

/// Adds `path` to the message of an error.
template <class T>
Result<T> with_path(const Location& path, Result<T> result) {
  if (result) return result;
  return result.error().within(quote(path));
}

/// Returns the snapshot that `path` names, or SnapshotId{} if it is an ordinary path.
metadata::SnapshotId snapshot_at(const Location& path) {
  return metadata::SnapshotId{path.snapshot_id()};
}

class BufferListing final : public stage::Listing {
 public:
  BufferListing(Names& names, InodeId directory, Location path,
                const std::optional<Credentials>& reader)
      : names_(names), request_{directory, ""}, path_(std::move(path)), reader_(reader) {}

  Async<std::vector<stage::Entry>> next() override {
    std::vector<stage::Entry> entries;
    if (ended_) co_return entries;
    CO_TRY_LET(page, with_path(path_, co_await names_.list_page(request_)));
    ended_ = page.value.last;
    for (const metadata::NamedEntry& named : page.value.entries) {
      const auto found = co_await names_.get_attributes(named.entry.inode);
      request_.after = named.name;
      if (found && !may_read(*found)) continue;
      entries.push_back(
          {named.name, found ? Result(info_of(*found))
                             : found.error().within(quote(join_path(path_, named.name)))});
    }
    if (entries.empty()) co_return co_await next();
    co_return entries;
  }

 private:
  [[nodiscard]] bool may_read(const Attributes& found) const {
    const uint32_t needed = S_ISDIR(found.mode) ? R_OK | X_OK : R_OK;
    return !reader_ || (reader_->rights_to(found.mode, found.owner) & needed) == needed;
  }

  Names& names_;
  metadata::List request_;
  Location path_;
  const std::optional<Credentials>& reader_;
  bool ended_ = false;
};

class BufferReceiver final : public stage::TempFileReceiver {
 public:
  BufferReceiver(stage::FileSystem& tree, Names& names, BatchCreator& batch_creator)
      : TempFileReceiver(tree), buffer_(tree), names_(names), batch_creator_(batch_creator) {}

  /// Creates the files as one batch. If that fails, it stores them one by one through temporary
  /// files, which can replace existing files and gives each its own outcome.
  Task<> store(std::span<stage::Payload> payloads, const stage::CopyOptions& options) override {
    const Status created = co_await create_batch(payloads);
    if (!created) co_await TempFileReceiver::store(payloads, options);
  }

 protected:
  /// Sets the file's attributes, and records its source in the same request.
  Async<> set_attributes(const stage::Copy& copy, const Location& temp_file) override {
    CO_TRY_LET(found, co_await buffer_.stat(temp_file, Links::kKeep));
    const metadata::SetAttributes request{.inode = InodeId{found.identity},
                                          .permissions = copy.info.permissions,
                                          .mtime_ns = copy.info.mtime_ns,
                                          .origin = fingerprint(copy.source),
                                          .source = batch_creator_.source_to_keep(copy)};
    co_return status_of(with_path(temp_file, co_await names_.set_attributes(request)));
  }

 private:
  Async<> create_batch(std::span<const stage::Payload> payloads) {
    const Location path = parent_of(payloads.front().copy.destination);
    CO_TRY_LET(found, co_await buffer_.stat(path, Links::kFollow));
    const InodeId directory{found.identity};
    for (const stage::Payload& payload : payloads) {
      if (is_reserved({directory, name_of(payload.copy.destination)})) co_return fail(EPERM);
    }
    co_return co_await batch_creator_.create_batch(directory, payloads);
  }

  stage::FileSystem& buffer_;
  Names& names_;
  BatchCreator& batch_creator_;
};

class BufferFile final : public stage::File {
 public:
  BufferFile(Names& names, Contents& contents, InodeId inode, Location path)
      : names_(names),
        contents_(contents),
        inode_(inode),
        path_(std::move(path)),
        opened_(contents.epoch()) {}

  Async<size_t> read(uint64_t offset, ByteSpan into) override {
    co_return with_path(path_, co_await contents_.read(inode_, offset, into, snapshot_at(path_)));
  }

  Async<> write(uint64_t offset, ByteView bytes) override {
    const SharedBytes unowned(bytes);
    co_return co_await write_shared(offset, unowned);
  }

  Async<> write_shared(uint64_t offset, const SharedBytes& bytes) override {
    for (size_t done = 0; done < bytes.size();) {
      const SharedBytes rest = bytes.slice(done);
      const auto written = co_await contents_.write(inode_, offset + done, rest);
      if (written.code() == ENOSPC) {
        co_return fail(ENOSPC, "No space left in the buffer; ask for more with capacity=");
      }
      if (!written) co_return written.error().within(quote(path_));
      done += *written;
    }
    co_return kDone;
  }

  Async<> resize(uint64_t size) override {
    const metadata::SetAttributes request{.inode = inode_, .size = size};
    co_return status_of(with_path(path_, co_await names_.set_attributes(request)));
  }

  Async<> sync() override { co_return with_path(path_, co_await contents_.sync(inode_, opened_)); }

  Task<std::optional<uint32_t>> find_checksum(Range range) override {
    return contents_.find_checksum(inode_, range, snapshot_at(path_));
  }

  Async<Range> find_data(Range within) override {
    const auto begin = co_await contents_.seek(inode_, within.begin, true, snapshot_at(path_));
    if (begin.code() == ENXIO) co_return Range{within.end, within.end};
    CO_TRY(with_path(path_, begin));
    CO_TRY_LET(
        end, with_path(path_, co_await contents_.seek(inode_, *begin, false, snapshot_at(path_))));
    co_return Range{std::min(*begin, within.end), std::min(end, within.end)};
  }

 private:
  Names& names_;
  Contents& contents_;
  InodeId inode_;
  Location path_;
  Epoch opened_;
};

class BufferTree final : public stage::BufferFileSystem {
 public:
  BufferTree(Names& names, Contents& contents, BatchCreator& batch_creator, std::string mount_point,
             Owner owner, std::optional<Credentials> reader)
      : names_(names),
        contents_(contents),
        batch_creator_(batch_creator),
        receiver_(*this, names, batch_creator),
        mount_point_(std::move(mount_point)),
        owner_(owner),
        reader_(std::move(reader)) {}

  Async<stage::Info> stat(const Location& path, Links links) override {
    CO_TRY_LET(found, co_await find(path, links));
    co_return info_of(found);
  }

  Async<std::vector<std::string>> list(const Location& directory) override {
    CO_TRY_LET(found, co_await find(directory, Links::kFollow));
    CO_TRY_LET(entries, with_path(directory, co_await names_.list(found.inode)));
    std::vector<std::string> listed;
    listed.reserve(entries.size());
    for (metadata::NamedEntry& entry : entries) listed.push_back(std::move(entry.name));
    co_return listed;
  }

  Async<std::unique_ptr<stage::Listing>> scan(const Location& directory) override {
    CO_TRY_LET(found, co_await find(directory, Links::kFollow));
    co_return std::unique_ptr<stage::Listing>(
        std::make_unique<BufferListing>(names_, found.inode, directory, reader_));
  }

  stage::Receiver& receiver() override { return receiver_; }

  /// Returns an absolute link into the buffer as a relative one, so that it still works once it has
  /// been staged out.
  Async<std::string> read_symlink(const Location& path) override {
    CO_TRY_LET(found, co_await find(path, Links::kKeep));
    CO_TRY_LET(target, with_path(path, co_await names_.read_link(found.inode)));
    if (!is_within(target, mount_point_)) co_return target;
    const Location parent = parent_of(path);
    const Location directory = co_await real_path(parent);
    const Location named = Location::job_files().with_suffix(target.substr(mount_point_.size()));
    co_return stage::relative_path(named, directory);
  }

  Task<Location> real_path(const Location& path) override {
    Location real;
    const auto found = co_await walk(path, Links::kFollow, real);
    if (found) co_return real;
    const Location parent = parent_of(path);
    if (parent.empty()) co_return path;
    const Location real_parent = co_await real_path(parent);
    co_return join_path(real_parent, name_of(path));
  }

  Async<std::unique_ptr<stage::File>> open(const Location& path, stage::OpenMode access) override {
    auto opening = access == stage::OpenMode::kCreate ? create(path, S_IFREG | 0600, "")
                                                      : find(path, Links::kFollow);
    CO_TRY_LET(found, co_await opening);
    co_return std::unique_ptr<stage::File>(
        std::make_unique<BufferFile>(names_, contents_, found.inode, path));
  }

  Async<> make_directory(const Location& path) override {
    CO_TRY_LET(dentry, co_await dentry_of(path));
    co_return status_of(with_path(path, co_await names_.make_directory(dentry, 0755, owner_)));
  }

  Async<> make_symlink(const std::string& target, const Location& path) override {
    co_return status_of(co_await create(path, S_IFLNK | 0777, target));
  }

  Async<> link(const Location& existing, const Location& path) override {
    CO_TRY_LET(found, co_await find(existing, Links::kKeep));
    CO_TRY_LET(dentry, co_await dentry_of(path));
    co_return status_of(with_path(path, co_await names_.link(found.inode, dentry)));
  }

  Task<> set_drain_tag(const stage::Info& info, uint64_t drain_tag) override {
    const metadata::SetDrainTag request{InodeId{info.identity}, drain_tag,
                                        static_cast<int64_t>(info.version), info.mtime_ns,
                                        info.permissions};
    std::ignore = co_await names_.set_drain_tag(request);
  }

  Async<> create_stubs(std::span<const stage::Stub> stubs, bool cached) override {
    const Location parent = parent_of(stubs.front().copy.destination);
    CO_TRY_LET(directory, co_await find(parent, Links::kFollow));
    for (const stage::Stub& one : stubs) {
      if (is_reserved({directory.inode, name_of(one.copy.destination)}))
        co_return status_of(co_await dentry_of(one.copy.destination));
    }
    const Status created = co_await batch_creator_.create_batch(directory.inode, stubs, cached);
    if (created.code() != EEXIST) co_return with_path(parent, created);
    for (const stage::Stub& one : stubs) {
      const auto there = co_await find(one.copy.destination, Links::kKeep);
      if (there && S_ISDIR(there->mode)) co_return fail(EISDIR).within(quote(one.copy.destination));
      if (there) CO_TRY(co_await remove(one.copy.destination));
    }
    co_return with_path(parent,
                        co_await batch_creator_.create_batch(directory.inode, stubs, cached));
  }

  Async<> bind(const stage::Copy& copy) override {
    CO_TRY_LET(found, co_await find(copy.destination, Links::kKeep));
    co_return with_path(copy.destination, co_await batch_creator_.bind(found, copy));
  }

  Async<> set_attributes(const Location& path, const stage::Info& info) override {
    const Links links = info.kind == stage::Kind::kSymlink ? Links::kKeep : Links::kFollow;
    CO_TRY_LET(found, co_await find(path, links));
    const metadata::SetAttributes request{.inode = found.inode,
                                          .permissions = info.permissions,
                                          .mtime_ns = info.mtime_ns,
                                          .origin = info.origin,
                                          .requested = info.creation.requested};
    co_return status_of(with_path(path, co_await names_.set_attributes(request)));
  }

  Async<> rename(const Location& from, const Location& to) override {
    CO_TRY_LET(old_dentry, co_await dentry_of(from));
    CO_TRY_LET(new_dentry, co_await dentry_of(to));
    co_return with_path(to, co_await names_.rename(old_dentry, new_dentry, IfTaken::kReplace));
  }

  Async<> remove(const Location& path) override {
    CO_TRY_LET(dentry, co_await dentry_of(path));
    co_return status_of(with_path(path, co_await names_.remove(dentry, Removing::kEither)));
  }

  Async<> sync_directory(const Location& path) override {
    CO_TRY_LET(found, co_await find(path, Links::kFollow));
    co_return with_path(path, co_await contents_.sync(found.inode));
  }

  Async<stage::SegmentHandle> open_segment(const Location& path, uint64_t offset) override {
    CO_TRY_LET(found, co_await find(path, Links::kFollow));
    co_return co_await contents_.open_segment(found.inode, offset);
  }

  Task<std::optional<NodeId>> primary_at(const Location& path, uint64_t offset) override {
    const auto found = co_await find(path, Links::kFollow);
    if (!found) co_return std::nullopt;
    co_return co_await contents_.primary_at(found->inode, offset, snapshot_at(path));
  }

 private:
  Async<Attributes> create(const Location& path, uint32_t mode, std::string link_target) {
    CO_TRY_LET(dentry, co_await dentry_of(path));
    const metadata::Create request{dentry.directory, dentry.name, mode, owner_,
                                   std::move(link_target)};
    co_return with_path(path, co_await names_.create(request));
  }

  Async<Dentry> dentry_of(const Location& path) {
    const Location parent = parent_of(path);
    if (parent.empty()) co_return fail(EISDIR).within(quote(path));
    CO_TRY_LET(directory, co_await find(parent, Links::kFollow));
    Dentry dentry{directory.inode, name_of(path)};
    if (is_reserved(dentry)) {
      co_return fail(EPERM, "{} is a name that the buffer keeps for itself", quote(path));
    }
    co_return dentry;
  }

  Async<Attributes> find(const Location& path, Links links) {
    const metadata::SnapshotId snapshot = snapshot_at(path);
    Location real;
    if (snapshot == metadata::SnapshotId{})
      co_return with_path(path, co_await walk(path, links, real));
    const InodeId on_its_shard = metadata::local_root(home_of(snapshot));
    CO_TRY_LET(layout, with_path(path, co_await contents_.locate(on_its_shard, 0, 0, snapshot)));
    co_return layout.attributes;
  }

  /// Resolves `path` one name at a time, and sets `real` to the same path without symbolic links.
  /// EXDEV if a link or ".." leads out of the buffer.
  Async<Attributes> walk(const Location& path, Links links, Location& real) {
    if (!path.in_buffer()) co_return fail(EINVAL, "it is not in the buffer");
    std::deque<std::string> remaining;
    push_components(path.text(), remaining);
    real = Location::parse(remaining.front());
    Dentry next{real.in_job_files() ? metadata::kFilesRoot : metadata::kCheckpointsRoot, ""};
    remaining.pop_front();
    for (int followed = 0; !remaining.empty();) {
      next.name = std::move(remaining.front());
      remaining.pop_front();
      if (next.name == "..") {
        CO_TRY_LET(here, co_await names_.get_attributes(next.directory));
        if (here.parent == here.inode) co_return leaves_the_buffer();
        next.directory = here.parent;
        real = parent_of(real);
        continue;
      }
      CO_TRY_LET(found, co_await names_.lookup(next));
      if (!S_ISLNK(found.mode) || (remaining.empty() && links == Links::kKeep)) {
        real = join_path(real, next.name);
        if (remaining.empty()) co_return found;
        next.directory = found.inode;
        continue;
      }
      if (++followed > kMaxLinksFollowed) co_return fail(ELOOP);
      CO_TRY_LET(target, co_await names_.read_link(found.inode));
      if (target.starts_with('/')) {
        if (!is_within(target, mount_point_)) co_return leaves_the_buffer();
        target.erase(0, mount_point_.size());
        next.directory = metadata::kFilesRoot;
        real = Location::job_files();
      }
      push_components(target, remaining);
    }
    co_return co_await names_.get_attributes(next.directory);
  }

  static void push_components(std::string_view path, std::deque<std::string>& remaining) {
    std::vector<std::string_view> names = split(path, '/');
    std::erase_if(names, [](std::string_view name) { return name.empty() || name == "."; });
    remaining.insert(remaining.begin(), names.begin(), names.end());
  }

  static Error leaves_the_buffer() { return fail(EXDEV, "a link leads out of the buffer"); }

  Names& names_;
  Contents& contents_;
  BatchCreator& batch_creator_;
  BufferReceiver receiver_;
  std::string mount_point_;
  Owner owner_;
  std::optional<Credentials> reader_;
};

}  // namespace

stage::Info info_of(const Attributes& found) {
  return {.kind = stage::kind_of(found.mode),
          .permissions = found.mode & ALLPERMS,
          .size = found.size,
          .mtime_ns = found.mtime_ns,
          .origin = found.origin,
          .drain_tag = found.drain_tag,
          .version = static_cast<uint64_t>(found.contents_ns),
          .links = found.links,
          .identity = raw(found.inode),
          .sparse = stage::is_sparse(found.size, found.stored_bytes),
          .ctime_ns = found.ctime_ns,
          .unfinished = found.unfinished,
          .written_ns = found.contents_ns,
          .creation = found.creation};
}

metadata::Source source_of(const Location& path, const stage::Info& info, bool cached) {
  constexpr std::array<uint32_t, 4> kTypes{S_IFREG, S_IFDIR, S_IFLNK, 0};
  return {.path = path.text(),
          .type = kTypes.at(raw(info.kind)),
          .size = info.size,
          .mtime_ns = info.mtime_ns,
          .version = info.exact_version(),
          .cached = cached,
          .inode = info.inode,
          .links = info.links};
}

stage::Info info_of(const metadata::Source& source) {
  return {.kind = stage::kind_of(source.type),
          .size = source.size,
          .mtime_ns = source.mtime_ns,
          .version = source.version,
          .links = source.links,
          .inode = source.inode};
}

std::unique_ptr<stage::BufferFileSystem> make_buffer_tree(Names& names, Contents& contents,
                                                          BatchCreator& batch_creator,
                                                          std::string mount_point, Owner owner,
                                                          std::optional<Credentials> reader) {
  return std::make_unique<BufferTree>(names, contents, batch_creator, std::move(mount_point), owner,
                                      std::move(reader));
}

}  // namespace cistern::client
