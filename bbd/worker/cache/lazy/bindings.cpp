#include "bbd/worker/cache/lazy/bindings.hpp"

#include <sys/stat.h>

#include "common/base/checksum.hpp"

namespace cistern::lazy {
namespace {

/// Few enough that the sources' paths fit in one message.
constexpr size_t kFormerPerReply = 128;

}  // namespace

Bindings::Bindings(metadata::Shard& shard, Service& service, Evictor& evictor)
    : shard_(shard), evictor_(evictor) {
  service.add(this, &Bindings::get_source);
  service.add(this, &Bindings::bind);
  service.add(this, &Bindings::count_changes);
  service.add(this, &Bindings::list_former);
  service.add(this, &Bindings::find_known);
  service.add(this, &Bindings::note_former);
  service.add(this, &Bindings::forget_former);
}

Result<std::optional<metadata::Source>> Bindings::get_source(const GetSource& request) {
  const metadata::Source* source = shard_.state().sources.find(request.inode);
  return source == nullptr ? std::nullopt : std::optional(*source);
}

/// admit() recalls any write lease, so the next write comes to the shard, which then drops the
/// source again.
Async<> Bindings::bind(const Bind& request) {
  CO_TRY_LET(inode, co_await shard_.admit(request.inode, metadata::InodeAccess::Kind::kRead,
                                          std::nullopt));
  metadata::Attributes attributes = inode->attributes;
  if (S_ISREG(attributes.mode) && attributes.contents_ns != request.contents_ns)
    co_return fail(ESTALE);
  // If the attributes have changed since the copy, an origin of 0 says that they have yet to be
  // written back.
  const bool same_attributes = attributes.ctime_ns == request.ctime_ns;
  attributes.origin = same_attributes ? fingerprint(request.source.path) : 0;
  attributes.drain_tag = 0;
  const metadata::Changes changes{metadata::PutInode{attributes},
                                  metadata::PutSource{request.inode, request.source}};
  auto recorded = shard_.record(changes);
  evictor_.note_file(request.inode);
  co_return co_await recorded;
}

Result<ChangeCount> Bindings::count_changes(const CountChanges& /*request*/) {
  return ChangeCount{shard_.state().change_count, shard_.state().removed_name_count};
}

Result<std::vector<metadata::Source>> Bindings::list_former(const ListFormer& request) {
  const auto& former = shard_.state().sources.former;
  std::vector<metadata::Source> page;
  for (auto next = former.upper_bound(request.after);
       next != former.end() && page.size() < kFormerPerReply; ++next)
    page.push_back(next->second);
  return page;
}

Result<std::vector<metadata::Source>> Bindings::find_known(const FindKnown& request) {
  const metadata::Sources& sources = shard_.state().sources;
  std::vector<metadata::Source> known;
  if (sources.former.contains(request.path)) known.push_back(sources.former.at(request.path));
  for (auto [next, end] = sources.by_path().equal_range(request.path); next != end; ++next)
    known.push_back(*sources.find(next->second));
  return known;
}

Async<> Bindings::note_former(const NoteFormer& request) {
  return shard_.record({metadata::PutFormer{request.source}});
}

Async<> Bindings::forget_former(const ForgetFormer& request) {
  const auto& former = shard_.state().sources.former;
  metadata::Changes changes;
  for (const metadata::Source& source : request.sources) {
    const auto found = former.find(source.path);
    if (found != former.end() && found->second == source)
      changes.emplace_back(metadata::PutFormer{source, false});
  }
  return shard_.record(changes);
}

}  // namespace cistern::lazy
