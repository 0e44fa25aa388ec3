#include "stage/drafts.hpp"

#include <algorithm>

#include "common/checksum.hpp"
#include "common/text.hpp"
#include "common/wire.hpp"
#include "stage/name_lock.hpp"
#include "stage/placement.hpp"

namespace cistern::stage {
namespace {

constexpr uint64_t kCopyBytes = kMiB;
/// So many are written before the first is synced, which lets storage commit them together.
constexpr size_t kDraftsPerSync = 128;
/// A receipt is a fingerprint of the source, and then a checksum of the part's last bytes.
constexpr size_t kReceiptBytes = 16 + 8;
constexpr uint64_t kSampleBytes = 512;

/// A draft's name is ".cistern-TAG.DESTINATION.UNIQUE". This gives its first two parts.
std::string prefix_for(const Copy& copy, const Terms& terms) {
  return fmt::format("{}{:016x}.", temporary_prefix(terms), fingerprint(copy.destination));
}

std::string new_draft_name(const Copy& copy, const Terms& terms) {
  return join_path(parent_of(copy.destination), prefix_for(copy, terms) + unique_suffix());
}

/// What is staged in can be staged in again; what is drained may soon be the only copy.
Async<> close_draft(const Copy& copy, File& file) {
  return Trees::in_buffer(copy.destination) ? file.close() : sync_and_close(file);
}

/// Starts a receipt, so that it is good for these bytes of this version of the source alone.
std::string source_fingerprint(const Copy& copy, Stretch stretch) {
  const Info& info = copy.info;
  const Bytes facts = wire::encode(copy.source, info.size, info.mtime_ns, info.version, stretch);
  return fmt::format("{:016x}", fingerprint(text_of(facts)));
}

/// Ends a receipt: the checksum of the last bytes of `stretch` in `file`.
Async<std::string> sample_of(File& file, Stretch stretch) {
  Bytes sample(std::min(stretch.end - stretch.begin, kSampleBytes));
  CO_TRY_LET(length, co_await file.read(stretch.end - sample.size(), sample));
  co_return fmt::format("{:08x}", crc32c(ByteView(sample).first(length)));
}

/// A draft carries its receipts past its end, so they last exactly as long as it does. They share
/// no page with its data, which other nodes are writing.
uint64_t place_of_receipt(const Copy& copy, uint32_t index) {
  return (divide_up(copy.info.size, kMiB) * kMiB) + (index * kReceiptBytes);
}

bool carries_receipts(const Copy& copy, const Draft& draft) {
  return draft.receipts.size() > 1 && !Trees::in_buffer(copy.destination);
}

Async<> copy_stretch(const Copy& copy, Stretch stretch, File& from, File& to) {
  Bytes buffer(std::min(stretch.end - stretch.begin, kCopyBytes));
  for (uint64_t at = stretch.begin; at < stretch.end;) {
    const ByteSpan bytes = ByteSpan(buffer).first(std::min(stretch.end - at, kCopyBytes));
    CO_TRY_LET(length, co_await from.read(at, bytes));
    if (length != bytes.size()) co_return changed(copy.source);
    CO_TRY(co_await to.write(at, bytes));
    at += length;
  }
  co_return kDone;
}

}  // namespace

Task<> Drafts::store(std::span<Cargo> cargoes, const Terms& terms) {
  struct Written {
    Cargo& cargo;
    std::string draft;
    std::unique_ptr<File> file{};
  };
  if (cargoes.empty()) co_return;
  const std::string directory = parent_of(cargoes.front().copy.destination);
  co_await tree_.revalidate(directory);
  while (!cargoes.empty()) {
    const std::span group = cargoes.first(std::min(cargoes.size(), kDraftsPerSync));
    cargoes = cargoes.subspan(group.size());
    std::vector<Written> drafts;
    for (Cargo& cargo : group) {
      if (!cargo.outcome) continue;
      drafts.push_back({cargo, new_draft_name(cargo.copy, terms)});
      auto file = co_await write_draft(cargo, drafts.back().draft);
      cargo.outcome = status_of(file);
      if (file) drafts.back().file = std::move(*file);
    }
    for (const auto& [cargo, draft, file] : drafts) {
      if (file) cargo.outcome = co_await close_draft(cargo.copy, *file);
    }
    for (const auto& [cargo, draft, file] : drafts) {
      if (cargo.outcome) cargo.outcome = co_await finish(cargo.copy, draft, terms);
      if (!cargo.outcome) std::ignore = co_await tree_.remove(draft);
    }
  }
}

Async<std::unique_ptr<File>> Drafts::write_draft(const Cargo& cargo, const std::string& draft) {
  CO_TRY_LET(file, co_await tree_.create_like(draft, cargo.copy.info));
  CO_TRY(co_await file->write(0, cargo.contents));
  co_return std::move(file);
}

Async<> Drafts::stamp(const Copy& copy, const std::string& draft) {
  Info info = copy.info;
  info.origin = fingerprint(copy.source);
  co_return co_await tree_.stamp(draft, info);
}

Async<> Drafts::finish(const Copy& copy, const std::string& draft, const Terms& terms) {
  CO_TRY(co_await stamp(copy, draft));
  co_return co_await place(tree_, draft, copy, terms);
}

Async<> Drafts::store_symlink(const Copy& copy, const std::string& target, const Terms& terms) {
  const std::string draft = new_draft_name(copy, terms);
  CO_TRY(co_await tree_.make_symlink(target, draft));
  const Status stored = co_await finish(copy, draft, terms);
  if (!stored) std::ignore = co_await tree_.remove(draft);
  co_return stored;
}

Async<> Drafts::store_link(const Copy& copy, const std::string& existing, const Terms& terms) {
  const std::string draft = new_draft_name(copy, terms);
  CO_TRY(co_await tree_.link(existing, draft));
  const Status stored = co_await place(tree_, draft, copy, terms);
  // A rename between two names of one file leaves both.
  std::ignore = co_await tree_.remove(draft);
  co_return stored;
}

Async<Draft> Drafts::begin(const Copy& copy, const Terms& terms) {
  Draft draft{new_draft_name(copy, terms), terms.part_bytes,
              std::vector<std::string>(divide_up(copy.info.size, terms.part_bytes)), true};
  const std::string directory = parent_of(copy.destination);
  co_await tree_.revalidate(directory);
  if (terms.is_retry && draft.receipts.size() > 1) {
    const bool resumed = co_await resume(copy, draft, terms);
    if (resumed) co_return draft;
  }
  CO_TRY_LET(file, co_await tree_.create_like(draft.name, copy.info));
  Status made = kDone;
  if (copy.info.sparse) made = co_await file->resize(copy.info.size);
  if (made && copy.info.sparse) made = co_await close_draft(copy, *file);
  if (made && !copy.info.sparse) made = co_await file->close();
  if (made) co_return draft;
  co_await abandon(copy, draft);
  co_return made.error();
}

Task<std::vector<std::string>> Drafts::find_drafts(const std::string& directory,
                                                   const std::string& prefix) {
  std::vector<std::string> drafts;
  const auto names = co_await tree_.list(directory);
  if (!names) co_return drafts;  // A drop box can be written, but not listed.
  for (const std::string& name : *names) {
    if (name.starts_with(prefix)) drafts.push_back(join_path(directory, name));
  }
  co_return drafts;
}

/// Takes over an earlier draft of this copy that has finished parts. It removes the others, whose
/// room the copy may need.
Task<bool> Drafts::resume(const Copy& copy, Draft& draft, const Terms& terms) {
  const std::string directory = parent_of(copy.destination);
  const std::string prefix = prefix_for(copy, terms);
  const std::vector<std::string> drafts = co_await find_drafts(directory, prefix);
  bool resumed = false;
  for (const std::string& earlier : drafts) {
    Status taken = fail(ENOENT);
    if (!resumed && terms.resumable && carries_receipts(copy, draft))
      taken = co_await recall(copy, earlier, draft);
    if (!taken) std::ignore = co_await tree_.remove(earlier);
    resumed = resumed || taken;
  }
  co_return resumed;
}

/// Renames `earlier` to the draft's name and reads its receipts. ENOENT if none of those is good.
Async<> Drafts::recall(const Copy& copy, const std::string& earlier, Draft& draft) {
  CO_TRY(co_await tree_.stat(earlier, Links::kKeep));  // Another node may have made it longer.
  CO_TRY_LET(file, co_await tree_.open(earlier, Access::kRead));
  std::string kept(draft.receipts.size() * kReceiptBytes, '\0');
  CO_TRY(co_await file->read(place_of_receipt(copy, 0), std::as_writable_bytes(std::span(kept))));
  std::vector<std::string> receipts(draft.receipts.size());
  for (uint32_t index = 0; index < receipts.size(); ++index) {
    const std::string receipt = kept.substr(index * kReceiptBytes, kReceiptBytes);
    if (receipt.starts_with(source_fingerprint(copy, draft.part(index, copy.info.size).stretch)))
      receipts[index] = receipt;
  }
  if (std::ranges::all_of(receipts, &std::string::empty)) co_return fail(ENOENT);
  CO_TRY(co_await tree_.rename(earlier, draft.name));
  draft.receipts = std::move(receipts);
  co_return kDone;
}

Async<std::string> Drafts::fill(const Copy& copy, const Part& part, File& source) {
  CO_TRY_LET(file, co_await tree_.open(part.draft, Access::kUpdate));
  for (Stretch rest = part.stretch; rest.begin < rest.end;) {
    Result<Stretch> data = rest;
    if (copy.info.sparse) data = co_await source.find_data(rest);
    CO_TRY(data);
    CO_TRY(co_await copy_stretch(copy, *data, source, *file));
    rest.begin = data->end;
  }
  CO_TRY(co_await close_draft(copy, *file));
  const std::string receipt = source_fingerprint(copy, part.stretch);
  if (Trees::in_buffer(copy.destination)) co_return receipt;
  CO_TRY_LET(sample, co_await sample_of(source, part.stretch));
  co_return receipt + sample;
}

/// A receipt that is lost only has its part copied again.
Task<> Drafts::remember(const Copy& copy, const Draft& draft, uint32_t index) {
  if (!carries_receipts(copy, draft)) co_return;
  const auto file = co_await tree_.open(draft.name, Access::kUpdate);
  if (!file) co_return;
  std::ignore =
      co_await (*file)->write(place_of_receipt(copy, index), bytes_of(draft.receipts[index]));
  std::ignore = co_await (*file)->close();
}

Async<> Drafts::publish(const Copy& copy, const Draft& draft, const Terms& terms) {
  if (terms.resumable && carries_receipts(copy, draft)) {
    CO_TRY_LET(file, co_await tree_.open(draft.name, Access::kUpdate));
    CO_TRY(co_await file->resize(copy.info.size));
    CO_TRY(co_await sync_and_close(*file));
  }
  if (carries_receipts(copy, draft)) CO_TRY(co_await check_parts(copy, draft));
  co_return co_await finish(copy, draft.name, terms);
}

/// Other nodes wrote the parts. This one must find the draft's size, and each part's end, as they
/// should be.
Async<> Drafts::check_parts(const Copy& copy, const Draft& draft) {
  const Error incomplete =
      fail(EIO, "the storage has not kept all that was written for {}", quote(copy.destination));
  CO_TRY_LET(found, co_await tree_.stat(draft.name, Links::kKeep));
  if (found.size != copy.info.size) co_return incomplete;
  CO_TRY_LET(file, co_await tree_.open(draft.name, Access::kRead));
  for (uint32_t index = 0; index < draft.receipts.size(); ++index) {
    if (draft.receipts[index].empty()) continue;  // It is all hole.
    const Stretch stretch = draft.part(index, copy.info.size).stretch;
    CO_TRY_LET(sample, co_await sample_of(*file, stretch));
    if (!draft.receipts[index].ends_with(sample)) co_return incomplete;
  }
  co_return co_await file->close();
}

Task<> Drafts::abandon(const Copy& /*copy*/, const Draft& draft) {
  std::ignore = co_await tree_.remove(draft.name);
}

Task<> Drafts::sweep(const std::string& directory, const Terms& terms) {
  if (!terms.is_retry) co_return;
  const std::string prefix = temporary_prefix(terms);
  const std::string any(kTemporaryPrefix);
  const std::vector<std::string> found = co_await find_drafts(directory, any);
  for (const std::string& path : found) {
    if (name_of(path).starts_with(prefix)) std::ignore = co_await tree_.remove(path);
    co_await NameLock::sweep(tree_, path, prefix);
  }
}

}  // namespace cistern::stage
