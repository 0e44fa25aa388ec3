#include "stage/tree.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern::stage {
namespace {

Async<> load_one(ReadableTree& tree, Payload& payload) {
  CO_TRY_LET(file, co_await tree.open_to_read(payload.copy.source));
  payload.contents.resize(payload.copy.info.size);
  CO_TRY_LET(length, co_await file->read(0, payload.contents));
  if (length != payload.contents.size()) co_return changed(payload.copy.source);
  co_return co_await check_unchanged(tree, payload.copy);
}

}  // namespace

Task<> ReadableTree::load(std::span<Payload> payloads) {
  for (Payload& payload : payloads) {
    if (payload.outcome) payload.outcome = co_await load_one(*this, payload);
  }
}

Async<std::string> ReadableTree::read_symlink(const Location& path) {
  co_return fail(EINVAL).within(quote(path));
}

Async<std::string> read_text(ReadableTree& tree, const Location& path) {
  CO_TRY_LET(info, co_await tree.stat(path, Links::kFollow));
  if (info.kind != Kind::kFile || info.size > kGiB) {
    co_return fail(EIO, "{} is not a file of a plausible size", quote(path));
  }
  CO_TRY_LET(file, co_await tree.open_to_read(path));
  std::string text(info.size, '\0');
  CO_TRY_LET(length, co_await file->read(0, std::as_writable_bytes(std::span(text))));
  text.resize(length);
  co_return text;
}

Async<> check_unchanged(ReadableTree& tree, const Copy& copy) {
  CO_TRY_LET(now, co_await tree.stat(copy.source, Links::kFollow));
  if (!now.has_contents_of(copy.info)) co_return changed(copy.source);
  co_return kDone;
}

Async<> read_unchanged(ReadableTree& tree, const Copy& copy, uint64_t offset, ByteSpan into) {
  const Range range{offset, offset + into.size()};
  CO_TRY_LET(file, co_await tree.open_part(copy, range));
  CO_TRY_LET(length, co_await file->read(offset, into));
  if (length != into.size()) co_return changed(copy.source);
  // An object's version comes with its bytes.
  if (copy.source.in_object_store()) co_return kDone;
  co_return co_await check_unchanged(tree, copy);
}

Async<bool> make_directories(Tree& tree, const Location& path) {
  const Info unknown;
  co_return co_await tree.make_directories(path, unknown);
}

Async<> remove_all(Tree& tree, const Location& path) {
  const auto found = co_await tree.stat(path, Links::kKeep);
  if (found.code() == ENOENT) co_return kDone;
  if (!found) co_return found.error();
  if (found->kind == Kind::kDirectory) {
    const auto names = co_await tree.list(path);
    if (names.code() == ENOENT) co_return kDone;
    CO_TRY(names);
    for (const std::string& name : *names) CO_TRY(co_await remove_all(tree, join_path(path, name)));
  }
  const Status removed = co_await tree.remove(path);
  co_return removed.code() == ENOENT ? kDone : removed;
}

}  // namespace cistern::stage
