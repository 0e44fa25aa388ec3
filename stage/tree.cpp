#include "stage/tree.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <random>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern::stage {

Kind kind_of(uint32_t mode) {
  if (S_ISREG(mode)) return Kind::kFile;
  if (S_ISDIR(mode)) return Kind::kDirectory;
  return S_ISLNK(mode) ? Kind::kSymlink : Kind::kOther;
}

namespace {

Async<> load_one(Tree& tree, Payload& payload) {
  CO_TRY_LET(file, co_await tree.open(payload.copy.source, OpenMode::kRead));
  payload.contents.resize(payload.copy.info.size);
  CO_TRY_LET(length, co_await file->read(0, payload.contents));
  if (length != payload.contents.size()) co_return changed(payload.copy.source);
  co_return co_await check_unchanged(tree, payload.copy);
}

Async<> make_one_directory(Tree& tree, const std::string& path, const Info& like) {
  if (like.kind == Kind::kDirectory) co_return co_await tree.make_directory_like(path, like);
  const std::optional<uint16_t> umask = like.creation.umask;
  if (!umask) co_return co_await tree.make_directory(path);
  const Info plain = made_under(*umask, Kind::kDirectory);
  co_return co_await tree.make_directory_like(path, plain);
}

}  // namespace

Task<> Tree::load(std::span<Payload> payloads) {
  for (Payload& payload : payloads) {
    if (payload.outcome) payload.outcome = co_await load_one(*this, payload);
  }
}

Error changed(const std::string& source) {
  return fail(ESTALE, "{} changed while it was read", quote(source));
}

Async<> check_unchanged(Tree& tree, const Copy& copy) {
  CO_TRY_LET(now, co_await tree.stat(copy.source, Links::kFollow));
  if (!now.has_contents_of(copy.info)) co_return changed(copy.source);
  co_return kDone;
}

Async<> read_unchanged(Tree& tree, const Copy& copy, uint64_t offset, ByteSpan into) {
  const Range range{offset, offset + into.size()};
  CO_TRY_LET(file, co_await tree.open_part(copy, range));
  CO_TRY_LET(length, co_await file->read(offset, into));
  if (length != into.size()) co_return changed(copy.source);
  // An object's version comes with its bytes.
  if (is_object_path(copy.source)) co_return kDone;
  co_return co_await check_unchanged(tree, copy);
}

std::string unique_suffix() {
  thread_local std::random_device entropy;
  return fmt::format("{:08x}{:08x}", entropy(), entropy());
}

Async<bool> make_directories(Tree& tree, const std::string& path) {
  const Info unknown;
  co_return co_await make_directories(tree, path, unknown);
}

Async<bool> make_directories(Tree& tree, const std::string& path, const Info& like) {
  if (is_object_path(path)) {  // A prefix needs no parents.
    CO_TRY(co_await tree.make_directory(path));
    co_return true;
  }
  co_await tree.revalidate(path);
  auto found = co_await tree.stat(path, Links::kFollow);
  const std::string parent = parent_of(path);
  if (found.code() == ENOENT && !parent.empty()) {
    const Info umask_alone{.creation = {.umask = like.creation.umask}};
    CO_TRY(co_await make_directories(tree, parent, umask_alone));
    const Status made = co_await make_one_directory(tree, path, like);
    if (made) {
      if (!Trees::in_buffer(path)) CO_TRY(co_await tree.sync_directory(parent));
      co_return true;
    }
    if (made.code() != EEXIST) co_return made.error();
    found = co_await tree.stat(path, Links::kFollow);  // Somebody else was quicker.
  }
  if (!found) co_return found.error();
  if (found->kind != Kind::kDirectory) co_return fail(ENOTDIR).within(quote(path));
  co_return false;
}

Info made_under(uint32_t umask, Kind kind, int64_t now_ns) {
  const uint16_t requested = kind == Kind::kDirectory ? ACCESSPERMS : DEFFILEMODE;
  return {.kind = kind,
          .permissions = requested & ~umask,
          .mtime_ns = now_ns,
          .creation = {requested, static_cast<uint16_t>(umask)}};
}

std::string relative_path(const std::string& path, const std::string& directory) {
  return std::filesystem::path(path).lexically_relative(directory);
}

Async<> remove_all(Tree& tree, const std::string& path) {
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

Async<std::string> read_text(Tree& tree, const std::string& path) {
  CO_TRY_LET(info, co_await tree.stat(path, Links::kFollow));
  if (info.kind != Kind::kFile || info.size > kGiB) {
    co_return fail(EIO, "{} is not a file of a plausible size", quote(path));
  }
  CO_TRY_LET(file, co_await tree.open(path, OpenMode::kRead));
  std::string text(info.size, '\0');
  CO_TRY_LET(length, co_await file->read(0, std::as_writable_bytes(std::span(text))));
  text.resize(length);
  co_return text;
}

Async<> sync_and_close(File& file) {
  const Status synced = co_await file.sync();
  const Status closed = co_await file.close();
  co_return synced ? closed : synced;
}

Async<> write_like(Tree& tree, const std::string& path, ByteView contents, const Info& like) {
  CO_TRY_LET(file, co_await tree.create_like(path, like));
  CO_TRY(co_await file->write(0, contents));
  CO_TRY(co_await sync_and_close(*file));
  co_return co_await tree.stamp(path, like);
}

Async<> write_new(Tree& tree, const std::string& path, ByteView contents) {
  CO_TRY_LET(file, co_await tree.open(path, OpenMode::kCreate));
  CO_TRY(co_await file->write(0, contents));
  co_return co_await sync_and_close(*file);
}

}  // namespace cistern::stage
