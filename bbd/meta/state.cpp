#include "bbd/meta/state.hpp"

#include <sys/stat.h>

#include <algorithm>

namespace cistern::meta {
namespace {

struct Applier {
  State& state;
  Garbage& garbage;

  void operator()(const PutInode& put) const {
    Inode& inode = state.inodes[put.attributes.inode];
    inode.attributes = put.attributes;
    if (!put.link_target.empty()) inode.link_target = put.link_target;
    inode.extents.erase(put.attributes.size, UINT64_MAX, garbage);
    inode.attributes.stored_bytes = inode.extents.stored_bytes();
  }
  void operator()(const EraseInode& erase) const {
    state.inodes.at(erase.inode).extents.erase(0, UINT64_MAX, garbage);
    state.inodes.erase(erase.inode);
  }
  void operator()(const PutEntry& put) const {
    auto& entries = state.inodes.at(put.directory).entries;
    if (put.named.entry.inode == kNoInode) {
      entries.erase(put.named.name);
    } else {
      entries[put.named.name] = put.named.entry;
    }
  }
  void operator()(const PutExtent& put) const {
    Inode& inode = state.inodes.at(put.inode);
    inode.extents.put(put.mapping, garbage);
    inode.attributes.stored_bytes = inode.extents.stored_bytes();
  }
  void operator()(const PutIntent& put) const {
    if (put.steps.empty()) {
      state.intents.erase(put.transaction);
    } else {
      state.intents[put.transaction] = put.steps;
    }
  }
  void operator()(const ReserveSerials& reserve) const { state.serial_limit = reserve.limit; }
};

/// Several steps may touch one inode, so their attributes are gathered and put once, at the end.
struct Planner {
  const State& state;
  int64_t now_ns;
  Changes changes{};
  std::map<InodeId, Attributes> touched{};

  Attributes& touch(const Inode& inode) {
    return touched.try_emplace(inode.attributes.inode, inode.attributes).first->second;
  }

  Status operator()(const SwapEntry& step) {
    TRY_LET(directory, state.find_directory(step.inode));
    if (step.name.size() > kMaxNameBytes) return fail(ENAMETOOLONG);
    const auto found = directory->entries.find(step.name);
    const InodeId present = found == directory->entries.end() ? kNoInode : found->second.inode;
    if (present != step.expected) return fail(EAGAIN);
    changes.emplace_back(PutEntry{step.inode, {step.name, step.entry}});
    touch(*directory) = modified(touch(*directory), now_ns);
    return kDone;
  }
  Status operator()(const SwapLinks& step) {
    const auto inode = state.find(step.inode);
    if (!inode || (*inode)->attributes.links != step.expected) return fail(EAGAIN);
    if (step.links == 0 && !(*inode)->entries.empty()) return fail(ENOTEMPTY);
    touch(**inode).links = step.links;
    touch(**inode).ctime_ns = now_ns;
    return kDone;
  }
  Status operator()(const SwapParent& step) {
    const auto inode = state.find(step.inode);
    if (!inode || (*inode)->attributes.parent != step.expected) return fail(EAGAIN);
    touch(**inode).parent = step.parent;
    return kDone;
  }
  Status operator()(const MakeDirectory& step) {
    if (state.inodes.contains(step.inode)) return fail(EAGAIN);
    touched[step.inode] = newborn(step.inode, step.mode, step.parent, now_ns);
    return kDone;
  }
};

}  // namespace

void State::apply(const Changes& changes, Garbage& garbage) {
  for (const Change& change : changes) std::visit(Applier{*this, garbage}, change);
}

void State::describe(const std::function<void(const Changes&)>& emit) const {
  emit({ReserveSerials{serial_limit}});
  for (const auto& [id, inode] : inodes) {
    emit({PutInode{inode.attributes, inode.link_target}});
    for (const auto& [name, entry] : inode.entries) emit({PutEntry{id, {name, entry}}});
    for (const Mapping& mapping : inode.extents.locate(0, UINT64_MAX, SIZE_MAX).mappings) {
      emit({PutExtent{id, mapping}});
    }
  }
  for (const auto& [transaction, steps] : intents) emit({PutIntent{transaction, steps}});
}

Result<const Inode*> State::find(InodeId id) const {
  const auto found = inodes.find(id);
  if (found == inodes.end()) return fail(ENOENT);
  return &found->second;
}

Result<const Inode*> State::find_directory(InodeId id) const {
  TRY_LET(inode, find(id));
  if (!S_ISDIR(inode->attributes.mode)) return fail(ENOTDIR);
  return inode;
}

Result<const Inode*> State::find_file(InodeId id) const {
  TRY_LET(inode, find(id));
  if (S_ISREG(inode->attributes.mode)) return inode;
  return fail(S_ISDIR(inode->attributes.mode) ? EISDIR : EINVAL);
}

Attributes modified(Attributes attributes, int64_t now_ns) {
  // The change time never goes back, whatever the clock or utimes(2) do.
  attributes.mtime_ns = attributes.ctime_ns = std::max(now_ns, attributes.ctime_ns + 1);
  attributes.origin = 0;
  return attributes;
}

Attributes newborn(InodeId inode, uint32_t mode, InodeId parent, int64_t now_ns) {
  return {.inode = inode,
          .mode = mode,
          .links = 1,
          .atime_ns = now_ns,
          .mtime_ns = now_ns,
          .ctime_ns = now_ns,
          .parent = parent};
}

Result<Changes> plan_steps(const State& state, const Steps& steps, int64_t now_ns) {
  Planner planner{state, now_ns};
  for (const Step& step : steps) TRY(std::visit(planner, step));
  for (const auto& entry : planner.touched) planner.changes.emplace_back(PutInode{entry.second});
  return std::move(planner.changes);
}

}  // namespace cistern::meta
