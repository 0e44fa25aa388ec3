#include "libckpt/format/hdf5_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "libckpt/format/hdf5_support.hpp"

namespace cistern::ckpt {
namespace {

/// Aligning every object would make a file of many small regions huge and slow.
constexpr hsize_t kAlignFromBytes = kMiB;
constexpr hsize_t kAlignmentBytes = 4 * kKiB;
constexpr size_t kCacheBytes = 512 * kKiB;

Status checked(int64_t returned, const std::string& what) {
  if (returned >= 0) return kDone;
  return fail(EIO, "HDF5 cannot lay out {}; is there room in TMPDIR?", what);
}

/// Limits the metadata cache. By default HDF5 would keep tens of MiB for a file of many regions,
/// and never read them again.
void bound_cache(hid_t access) {
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  H5Pget_mdc_config(access, &cache);
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = kCacheBytes;
  H5Pset_mdc_config(access, &cache);
}

/// Lets `fill` build an HDF5 file, which is sparse and has no name by the time it is returned.
template <class Fill>
Result<Fd> build_file(Fill fill) {
  const std::string directory = environment_variable("TMPDIR");
  std::string path = join_path(directory.empty() ? "/tmp" : directory, "ckpt-XXXXXX");
  Fd fd(::mkostemp(path.data(), O_CLOEXEC));
  if (!fd) return fail(errno).within(fmt::format("cannot make {}; check TMPDIR", quote(path)));

  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_sec2(*access);
  H5Pset_alignment(*access, kAlignFromBytes, kAlignmentBytes);
  bound_cache(*access);
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, *access));
  ::unlink(path.c_str());
  TRY(checked(*file, "a file"));
  TRY(fill(*file));
  TRY(checked(H5Fflush(*file, H5F_SCOPE_LOCAL), "a file"));
  return fd;
}

Result<uint64_t> add_dataset(hid_t file, const Layout& layout) {
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  H5Pset_layout(*creation, H5D_CONTIGUOUS);
  H5Pset_alloc_time(*creation, H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(*creation, H5D_FILL_TIME_NEVER);
  const Handle space(make_space(layout.block.count));
  const Handle type(make_type(layout.element().name));
  const Handle dataset(
      H5Dcreate2(file, layout.name.c_str(), *type, *space, H5P_DEFAULT, *creation, H5P_DEFAULT));
  TRY(checked(*dataset, quote(layout.name)));
  if (layout.bytes() == 0) return 0;
  const haddr_t offset = H5Dget_offset(*dataset);
  TRY(checked(static_cast<int64_t>(offset), quote(layout.name)));
  return offset;
}

Status add_virtual_dataset(hid_t file, const SavedRegion& region) {
  std::string source;  // In a mapping, '%' starts a pattern.
  for (const char c : region.name) source += c == '%' ? "%%" : std::string(1, c);

  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  const Handle whole(make_space(region.shape));
  // Where mappings overlap the last one wins, and that must be the lowest rank's.
  for (auto block = region.blocks.rbegin(); block != region.blocks.rend(); ++block) {
    if (Box{block->offset, block->count}.volume() == 0) continue;
    const Handle part(make_space(block->count));
    select_box(*whole, {block->offset, block->count});
    TRY(checked(
        H5Pset_virtual(*creation, *whole, part_name(block->rank).c_str(), source.c_str(), *part),
        quote(region.name)));
  }
  const Handle type(make_type(region.type));
  const Handle dataset(
      H5Dcreate2(file, region.name.c_str(), *type, *whole, H5P_DEFAULT, *creation, H5P_DEFAULT));
  return checked(*dataset, quote(region.name));
}

}  // namespace

Result<Skeleton> make_skeleton(std::span<const Layout> layouts) {
  Skeleton skeleton;
  TRY_LET(fd, build_file([&](hid_t file) -> Status {
            for (const Layout& layout : layouts) {
              TRY_LET(offset, add_dataset(file, layout));
              skeleton.offsets.push_back(offset);
            }
            return kDone;
          }));
  skeleton.size = static_cast<uint64_t>(::lseek(fd.get(), 0, SEEK_END));
  skeleton.file = std::move(fd);
  return skeleton;
}

Result<std::string> make_index(std::span<const SavedRegion> regions) {
  TRY_LET(fd, build_file([&](hid_t file) -> Status {
            for (const SavedRegion& region : regions) {
              if (!region.shape.empty()) TRY(add_virtual_dataset(file, region));
            }
            return kDone;
          }));
  return read_all(fd.get(), kGiB);
}

}  // namespace cistern::ckpt
