#include "libckpt/compat/veloc/native_files.hpp"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "common/system/directory.hpp"
#include "libckpt/base/warning.hpp"

namespace cistern::ckpt::compat::veloc {
namespace {

constexpr std::string_view kExtension = ".dat";
/// After the number of regions, each has its id and size.
constexpr uint64_t kEntryBytes = sizeof(int32_t) + sizeof(uint64_t);

}  // namespace

std::vector<int64_t> NativeFiles::versions(uint32_t id) const {
  std::vector<int64_t> found;
  bool aggregated = false;
  for (const std::string& file : names_in(directory)) {
    if (!file.ends_with(kExtension)) continue;
    const auto parts = split(std::string_view(file).substr(0, file.rfind('.')), '-');
    if (parts.size() != 3 || parts[0] != name) continue;
    aggregated = aggregated || parts[1] == "agg";
    const auto version = parse_count(parts[2]);
    if (version && parts[1] == std::to_string(id)) found.push_back(*version);
  }
  if (aggregated) {
    warn(fmt::format("{} holds aggregated checkpoints of {}, which only VELOC itself can read",
                     quote(directory), quote(name)));
  }
  if (!found.empty()) {
    warn(fmt::format(
        "{} holds checkpoints of {} that VELOC itself wrote. They have no checksums, and a routed "
        "file replaces any of theirs whose name it uses. Delete them once they are not needed",
        quote(directory), quote(name)));
  }
  std::ranges::sort(found, std::greater{});
  return found;
}

std::string NativeFiles::path(uint32_t id, int64_t version) const {
  return fmt::format("{}/{}-{}-{}{}", directory, name, id, version, kExtension);
}

Result<SavedMemory> open_native_memory(const std::string& path) {
  TRY_LET(opened, open_file(path, O_RDONLY));
  const auto file = std::make_shared<Fd>(std::move(opened));
  const Error damaged = fail(EIO, "{} is not a whole checkpoint of memory", quote(path));
  SavedMemory saved{{}, [file, damaged](uint64_t at, ByteSpan into) -> Status {
                      TRY_LET(length, read_at(file->get(), at, into));
                      return length == into.size() ? Status(kDone) : damaged;
                    }};

  std::error_code unknown;
  const uint64_t size = std::filesystem::file_size(path, unknown);
  uint64_t count = 0;
  TRY(saved.read(0, std::as_writable_bytes(std::span(&count, 1))));
  if (unknown || count > std::min(size, kGiB) / kEntryBytes) return damaged;
  Bytes header(count * kEntryBytes);
  TRY(saved.read(sizeof count, header));
  uint64_t offset = sizeof count + header.size();
  for (wire::Reader entries(header); count > 0; --count) {
    const auto id = entries.next<int32_t>();
    const auto length = entries.next<uint64_t>();
    if (length > size - offset) return damaged;
    saved.ranges[id] = {offset, length};
    offset += length;
  }
  if (offset != size) return damaged;
  return saved;
}

}  // namespace cistern::ckpt::compat::veloc
