#include "stage/file_system.hpp"

#include <filesystem>
#include <optional>

namespace cistern::stage {
namespace {

Async<> make_one_directory(FileSystem& tree, const Location& path, const Info& like) {
  if (like.kind == Kind::kDirectory) co_return co_await tree.make_directory_like(path, like);
  const std::optional<uint16_t> umask = like.creation.umask;
  if (!umask) co_return co_await tree.make_directory(path);
  const Info plain = made_under(*umask, Kind::kDirectory);
  co_return co_await tree.make_directory_like(path, plain);
}

}  // namespace

Async<bool> FileSystem::make_directories(const Location& path, const Info& like) {
  co_await revalidate(path);
  auto found = co_await stat(path, Links::kFollow);
  const Location parent = parent_of(path);
  if (found.code() == ENOENT && !parent.empty()) {
    const Info umask_alone{.creation = {.umask = like.creation.umask}};
    CO_TRY(co_await make_directories(parent, umask_alone));
    const Status made = co_await make_one_directory(*this, path, like);
    if (made) {
      if (!path.in_buffer()) CO_TRY(co_await sync_directory(parent));
      co_return true;
    }
    if (made.code() != EEXIST) co_return made.error();
    found = co_await stat(path, Links::kFollow);  // Somebody else was quicker.
  }
  if (!found) co_return found.error();
  if (found->kind != Kind::kDirectory) co_return fail(ENOTDIR).within(quote(path));
  co_return false;
}

Async<> write_new(FileSystem& tree, const Location& path, ByteView contents) {
  CO_TRY_LET(file, co_await tree.open(path, OpenMode::kCreate));
  CO_TRY(co_await file->write(0, contents));
  co_return co_await sync_and_close(*file);
}

Async<> write_like(FileSystem& tree, const Location& path, ByteView contents, const Info& like) {
  CO_TRY_LET(file, co_await tree.create_like(path, like));
  CO_TRY(co_await file->write(0, contents));
  CO_TRY(co_await sync_and_close(*file));
  co_return co_await tree.set_attributes(path, like);
}

std::string relative_path(const Location& path, const Location& directory) {
  return std::filesystem::path(path.text()).lexically_relative(directory.text());
}

}  // namespace cistern::stage
