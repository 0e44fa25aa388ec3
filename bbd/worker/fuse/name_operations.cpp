// The requests that read and change the namespace.
#include <cstdio>

#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/fuse/request.hpp"

namespace cistern::fuse {
namespace {

using client::Dentry;

/// The rename that looks a directory up may hold the lock that evicting its old name needs. The
/// eviction then happens as that rename fails, and the kernel tries the rename once more.
constexpr Duration kEvictionTimeout = 50ms;

Async<> reply_with_entry(Request request, const Dentry& dentry,
                         Async<metadata::Attributes> operation) {
  CO_TRY_LET(attributes, co_await operation);
  request.note_entry(dentry, attributes);
  if (request->change_notifier != nullptr && !S_ISDIR(attributes.mode))
    co_await request->change_notifier->note_change(attributes.inode);
  const fuse_entry_param entry = request.entry_for(attributes);
  fuse_reply_entry(request.answer(), &entry);
  co_return kDone;
}

Async<> lookup(Request request, Dentry dentry) {
  request->root_is_known = true;
  const bool reserved = client::is_reserved(dentry);
  if (reserved && is_external(request->client.rpc().self())) co_return fail(EPERM);
  const InodeId root = dentry.name == kLocalName
                           ? metadata::local_root(request->client.rpc().self())
                           : metadata::kCheckpointsRoot;
  auto finding = reserved ? request->names.get_attributes(root) : request->names.lookup(dentry);
  CO_TRY_LET(attributes, co_await finding);
  KernelCacheTimeouts& timeouts = request->timeouts;
  if (const auto old = request->directory_dentries.stale_dentry(attributes.inode, dentry)) {
    co_await request->notifier.drop_name(*old, request->clock.now() + kEvictionTimeout);
  }
  request.note_entry(dentry, attributes);
  const bool revalidated = co_await request->pages.revalidate(attributes);
  fuse_entry_param entry = request.entry_for(attributes);
  if (reserved || request->names.is_leased(dentry, attributes.inode))
    entry.entry_timeout = timeouts.grant(dentry);
  if (revalidated && request.may_cache(attributes))
    entry.attr_timeout = timeouts.grant(attributes.inode);
  fuse_reply_entry(request.answer(), &entry);
  co_return kDone;
}

void forget(fuse_req_t req, std::span<const fuse_forget_data> inodes) {
  const Request request(req);
  for (const fuse_forget_data& forgotten : inodes) {
    request->timeouts.note_evicted(InodeId{forgotten.ino});
    request->directory_dentries.forget(InodeId{forgotten.ino}, forgotten.nlookup);
    if (request->change_notifier != nullptr)
      request->change_notifier->forget(InodeId{forgotten.ino}, forgotten.nlookup);
    request->last_seen.erase(InodeId{forgotten.ino});
  }
  fuse_reply_none(req);
}

Async<> read_link(Request request, InodeId inode) {
  CO_TRY_LET(target, stale_if_gone(co_await request->names.read_link(inode)));
  fuse_reply_readlink(request.answer(), target.c_str());
  co_return kDone;
}

Async<> make_node(Request request, metadata::Create create) {
  create.owner = request.caller();
  if (!S_ISLNK(create.mode)) create.umask = request.umask();
  const Dentry dentry{create.directory, create.name};
  co_return co_await reply_with_entry(request, dentry, request->names.create(create));
}

Async<> make_directory(Request request, Dentry dentry, mode_t mode) {
  const Owner owner = request.caller();
  auto making = request->names.make_directory(dentry, mode, owner, std::nullopt, request.umask());
  co_return co_await reply_with_entry(request, dentry, std::move(making));
}

Async<> link(Request request, InodeId inode, Dentry dentry) {
  co_return co_await reply_with_entry(request, dentry, request->names.link(inode, dentry));
}

Async<> remove(Request request, Dentry dentry, client::Removing what) {
  if (client::is_reserved(dentry)) co_return fail(EBUSY);
  CO_TRY_LET(removed, co_await request->names.remove(dentry, what));
  request->directory_dentries.vacate(dentry);
  if (S_ISDIR(removed.mode)) request->last_seen[removed.inode] = removed;
  co_return request.reply_done();
}

Async<> rename(Request request, Dentry from, Dentry to, unsigned flags) {
  if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) co_return fail(EINVAL);
  if (client::is_reserved(from) || client::is_reserved(to)) co_return fail(EBUSY);
  co_await request->channels.drain_all();  // The file may be about to be synced.
  if (request->change_notifier != nullptr) co_await request->change_notifier->before_rename(from);
  client::IfTaken taken =
      flags == RENAME_NOREPLACE ? client::IfTaken::kFail : client::IfTaken::kReplace;
  bool kernel_keeps_name = false;
  if (flags == RENAME_EXCHANGE) {
    taken = client::IfTaken::kExchange;
    kernel_keeps_name = request->timeouts.carry_over(to, from);
  }
  kernel_keeps_name = request->timeouts.carry_over(from, to) || kernel_keeps_name;
  CO_TRY(co_await request->names.rename(from, to, taken, kernel_keeps_name));
  request->directory_dentries.swap(from, to);
  if (flags != RENAME_EXCHANGE) request->directory_dentries.vacate(from);
  if (request->change_notifier != nullptr)
    co_await request->change_notifier->after_rename(from, to, taken);
  co_return request.reply_done();
}

Async<> open_directory(Request request, fuse_file_info file) {
  file.fh = ++request->handles_issued;
  fuse_reply_open(request.answer(), &file);
  co_return kDone;
}

Async<> read_directory(Request request, InodeId inode, uint64_t handle, size_t size, off_t offset) {
  if (offset == 0 || !request->listings.contains(handle)) {
    CO_TRY_LET(directory, co_await request->names.get_attributes(inode));
    CO_TRY_LET(entries, co_await request->names.list(inode));
    entries.insert(entries.begin(), {{".", {inode, S_IFDIR}}, {"..", {directory.parent, S_IFDIR}}});
    request->listings[handle] = std::move(entries);
  }
  const std::vector<metadata::NamedEntry>& listing = request->listings[handle];
  std::string page(size, '\0');
  size_t used = 0;
  for (auto index = static_cast<size_t>(offset); index < listing.size(); ++index) {
    struct stat brief{};
    brief.st_ino = raw(listing[index].entry.inode);
    brief.st_mode = listing[index].entry.type;
    const size_t needed =
        fuse_add_direntry(request.get(), &page[used], size - used, listing[index].name.c_str(),
                          &brief, static_cast<off_t>(index + 1));
    if (needed > size - used) break;
    used += needed;
  }
  co_return request.reply_bytes(bytes_of(page).first(used));
}

Async<> close_directory(Request request, uint64_t handle) {
  request->listings.erase(handle);
  co_return request.reply_done();
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& table) {
  table.lookup = [](fuse_req_t req, fuse_ino_t parent, const char* name) {
    serve(req, lookup, Dentry{InodeId{parent}, name});
  };
  table.forget = [](fuse_req_t req, fuse_ino_t inode, uint64_t lookups) {
    const fuse_forget_data one{inode, lookups};
    forget(req, std::span(&one, 1));
  };
  table.forget_multi = [](fuse_req_t req, size_t count, fuse_forget_data* inodes) {
    forget(req, std::span(inodes, count));
  };
  table.readlink = [](fuse_req_t req, fuse_ino_t inode) { serve(req, read_link, InodeId{inode}); };
  table.mknod = [](fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
    serve(req, make_node,
          metadata::Create{InodeId{parent}, name, mode, {}, "", static_cast<uint32_t>(device)});
  };
  table.symlink = [](fuse_req_t req, const char* target, fuse_ino_t parent, const char* name) {
    serve(req, make_node, metadata::Create{InodeId{parent}, name, S_IFLNK | 0777, {}, target});
  };
  table.mkdir = [](fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode) {
    serve(req, make_directory, Dentry{InodeId{parent}, name}, mode);
  };
  table.link = [](fuse_req_t req, fuse_ino_t inode, fuse_ino_t parent, const char* name) {
    serve(req, link, InodeId{inode}, Dentry{InodeId{parent}, name});
  };
  table.unlink = [](fuse_req_t req, fuse_ino_t parent, const char* name) {
    serve(req, remove, Dentry{InodeId{parent}, name}, client::Removing::kFile);
  };
  table.rmdir = [](fuse_req_t req, fuse_ino_t parent, const char* name) {
    serve(req, remove, Dentry{InodeId{parent}, name}, client::Removing::kDirectory);
  };
  table.rename = [](fuse_req_t req, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
                    const char* new_name, unsigned flags) {
    serve(req, rename, Dentry{InodeId{parent}, name}, Dentry{InodeId{new_parent}, new_name}, flags);
  };
  table.opendir = [](fuse_req_t req, fuse_ino_t, fuse_file_info* file) {
    serve(req, open_directory, *file);
  };
  table.readdir = [](fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                     fuse_file_info* file) {
    serve(req, read_directory, InodeId{inode}, file->fh, size, offset);
  };
  table.releasedir = [](fuse_req_t req, fuse_ino_t, fuse_file_info* file) {
    serve_as(std::nullopt, req, close_directory, file->fh);
  };
}

}  // namespace cistern::fuse
