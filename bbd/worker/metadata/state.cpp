#include "bbd/worker/metadata/state.hpp"

#include <sys/stat.h>

#include <algorithm>

namespace cistern::metadata {
namespace {

struct Applier {
  State& state;
  Garbage& garbage;

  void operator()(const PutInode& put) const {
    Inode& inode = state.inodes[put.attributes.inode];
    if (S_ISREG(inode.attributes.mode) &&
        inode.attributes.contents_ns != put.attributes.contents_ns)
      state.sources.drop(put.attributes.inode);
    ++state.change_count;
    inode.attributes = put.attributes;
    if (!put.link_target.empty()) inode.change_extras().link_target = put.link_target;
    inode.attributes.stored_bytes = inode.extents.stored_bytes();
  }
  void operator()(const EraseInode& erase) const {
    (*this)(EraseExtents{erase.inode, 0, UINT64_MAX});
    std::ranges::copy(extents_of(state.undos_of(erase.inode)), std::back_inserter(garbage));
    state.undos.erase(erase.inode);
    state.inodes.erase(erase.inode);
    state.sources.drop(erase.inode);
    ++state.change_count;
  }
  void operator()(const PutEntry& put) const {
    auto& entries = state.inodes.at(put.directory).change_extras().entries;
    if (put.named.entry.inode == kNoInode) {
      state.removed_name_count += entries.erase(put.named.name);
    } else {
      entries[put.named.name] = put.named.entry;
    }
  }
  void operator()(const PutExtent& put) const {
    change_extents(put.inode, [&](ExtentMap& extents) { extents.put(put.mapping, garbage); });
  }
  void operator()(const EraseExtents& erase) const {
    change_extents(erase.inode,
                   [&](ExtentMap& extents) { extents.erase(erase.begin, erase.end, garbage); });
  }
  void operator()(const PutXattr& put) const {
    auto& xattrs = state.inodes.at(put.inode).change_extras().xattrs;
    if (put.value) {
      xattrs[put.name] = *put.value;
    } else {
      xattrs.erase(put.name);
    }
  }
  void operator()(const PutIntent& put) const { keep(state.intents, put.transaction, put.steps); }
  void operator()(const PutPrepared& put) const {
    keep(state.prepared, put.transaction, put.steps);
  }
  void operator()(const PutSource& put) const {
    put.source ? state.sources.put(put.inode, *put.source) : state.sources.drop(put.inode);
  }
  void operator()(const PutFormer& put) const {
    if (put.present) {
      state.sources.former[put.source.path] = put.source;
    } else {
      state.sources.former.erase(put.source.path);
    }
  }
  void operator()(const PutUndo& put) const {
    state.undos[put.inode].push_back(put.undo);
    if (put.undo.source) state.inodes.at(put.inode).sync.has_had_source = true;
  }
  void operator()(const DropUndos& drop) const {
    std::vector<Undo>& undos = state.undos.at(drop.inode);
    undos.erase(undos.begin(), undos.begin() + static_cast<ptrdiff_t>(drop.count));
    if (!undos.empty()) return;
    state.undos.erase(drop.inode);
    state.inodes.at(drop.inode).sync.has_had_source = false;
  }

  static void keep(std::map<TransactionId, Steps>& kept, TransactionId transaction,
                   const Steps& steps) {
    if (steps.empty()) {
      kept.erase(transaction);
    } else {
      kept[transaction] = steps;
    }
  }

  void change_extents(InodeId id, const auto& change) const {
    Inode& inode = state.inodes.at(id);
    state.extent_count -= inode.extents.size();
    change(inode.extents);
    state.extent_count += inode.extents.size();
    inode.attributes.stored_bytes = inode.extents.stored_bytes();
  }
};

}  // namespace

Garbage extents_of(std::span<const Undo> undos) {
  Garbage extents;
  for (const Undo& undo : undos) {
    for (const Mapping& mapping : undo.replaced) {
      if (!is_unstaged(mapping)) extents.push_back(mapping.extent);
    }
  }
  return extents;
}

const Extras& Inode::extras() const {
  static const Extras none;
  return extras_ ? *extras_ : none;
}

Extras& Inode::change_extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  return *extras_;
}

void State::apply(const Changes& changes, Garbage& garbage) {
  for (const Change& change : changes) std::visit(Applier{*this, garbage}, change);
}

void State::describe(const std::function<void(const Changes&)>& emit) const {
  for (const auto& [id, inode] : inodes) {
    const Extras& extras = inode.extras();
    emit({PutInode{inode.attributes, extras.link_target}});
    if (const Source* source = sources.find(id)) emit({PutSource{id, *source}});
    for (const auto& [name, entry] : extras.entries) emit({PutEntry{id, {name, entry}}});
    for (const auto& [name, value] : extras.xattrs) emit({PutXattr{id, name, value}});
    inode.extents.visit(0, UINT64_MAX, [&, file = id](const Mapping& mapping) {
      emit({PutExtent{file, mapping}});
      return true;
    });
    for (const Undo& undo : undos_of(id)) emit({PutUndo{id, undo}});
  }
  for (const auto& entry : sources.former) emit({PutFormer{entry.second}});
  for (const auto& [transaction, steps] : intents) emit({PutIntent{transaction, steps}});
  for (const auto& [transaction, steps] : prepared) emit({PutPrepared{transaction, steps}});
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

std::span<const Undo> State::undos_of(InodeId id) const {
  const auto found = undos.find(id);
  return found == undos.end() ? std::span<const Undo>() : found->second;
}

std::optional<uint64_t> State::first_unstaged(InodeId id, uint64_t begin, uint64_t end) const {
  std::optional<uint64_t> first;
  if (sources.find(id) == nullptr) return first;
  inodes.at(id).extents.visit(begin, end, [&](const Mapping& mapping) {
    if (is_unstaged(mapping)) first = mapping.offset;
    return !first;
  });
  return first;
}

}  // namespace cistern::metadata
