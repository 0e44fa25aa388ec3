#include "bbd/worker/metadata/step_plan.hpp"

#include <sys/stat.h>

namespace cistern::metadata {
namespace {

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
    const auto& entries = directory->extras().entries;
    const auto found = entries.find(step.name);
    const Entry present = found == entries.end() ? Entry{} : found->second;
    if (present.inode != step.expected) return fail(EAGAIN);
    changes.emplace_back(PutEntry{step.inode, {step.name, step.entry}});
    Attributes& attributes = touch(*directory);
    attributes = modified(attributes, now_ns);
    if (S_ISDIR(present.type)) --attributes.subdirectories;
    if (S_ISDIR(step.entry.type)) ++attributes.subdirectories;
    return kDone;
  }
  Status operator()(const SwapLinks& step) {
    const auto inode = state.find(step.inode);
    if (!inode || (*inode)->attributes.links != step.expected) return fail(EAGAIN);
    if (step.links == 0 && !(*inode)->extras().entries.empty()) return fail(ENOTEMPTY);
    touch(**inode).links = step.links;
    touch(**inode) = changed(touch(**inode), now_ns);
    return kDone;
  }
  Status operator()(const SwapParent& step) {
    const auto inode = state.find(step.inode);
    if (!inode || (*inode)->attributes.parent != step.expected) return fail(EAGAIN);
    if (step.parent != step.expected) touch(**inode).parent = step.parent;
    return kDone;
  }
  Status operator()(const MakeDirectory& step) {
    if (state.inodes.contains(step.inode)) return fail(EAGAIN);
    touched[step.inode] = initial_attributes(step.inode, step.mode, step.owner, now_ns, step.umask);
    touched[step.inode].parent = step.parent;
    return kDone;
  }
};

}  // namespace

Result<Changes> plan_steps(const State& state, const Steps& steps, int64_t now_ns) {
  Planner planner{state, now_ns};
  for (const Step& step : steps) TRY(std::visit(planner, step));
  for (const auto& entry : planner.touched) planner.changes.emplace_back(PutInode{entry.second});
  return std::move(planner.changes);
}

}  // namespace cistern::metadata
