#include "libckpt/restore/export.hpp"

#include "common/base/text.hpp"
#include "libckpt/format/hdf5_files.hpp"
#include "libckpt/format/hdf5_support.hpp"
#include "libckpt/restore/part_reader.hpp"

namespace cistern::ckpt {
namespace {

constexpr uint64_t kSlabBytes = 16 * kMiB;

bool has_gaps(const SavedRegion& region) {
  std::vector<Box> missing{{Extents(region.shape.size()), region.shape}};
  if (missing.front().volume() == 0) return false;
  for (const SavedBlock& block : region.blocks) take_out(missing, {block.offset, block.count});
  return !missing.empty();
}

class Exporter {
 public:
  Exporter(const std::string& directory, const Manifest& manifest, hid_t file,
           const std::function<void(uint64_t)>& advance)
      : directory_(directory), manifest_(manifest), file_(file), advance_(advance) {}

  /// The lowest rank goes last, so that its elements win where blocks overlap.
  Status copy_parts() {
    for (uint32_t rank = manifest_.ranks; rank-- > 0;) {
      TRY_LET(file, find_file(manifest_, part_name(rank)));
      TRY_LET(reader, PartReader::open(directory_, *file));
      for (const SavedRegion& region : manifest_.regions) TRY(copy_block(reader, region, rank));
    }
    return kDone;
  }

 private:
  Status copy_block(PartReader& reader, const SavedRegion& region, uint32_t rank) {
    TRY_LET(layout, layout_of(region, rank));
    const std::string name =
        layout.is_array() ? region.name : fmt::format("{}/{}", region.name, rank);
    const Handle type(make_type(region.type));
    const Handle whole(make_space(layout.is_array() ? layout.shape : layout.block.count));
    const Handle links(H5Pcreate(H5P_LINK_CREATE));
    H5Pset_create_intermediate_group(*links, 1);
    const bool first = !layout.is_array() || rank + 1 == manifest_.ranks;
    const Handle dataset(
        first ? H5Dcreate2(file_, name.c_str(), *type, *whole, *links, H5P_DEFAULT, H5P_DEFAULT)
              : H5Dopen2(file_, name.c_str(), H5P_DEFAULT));
    if (*dataset < 0) return fail(EIO, "HDF5 cannot make the dataset {}", quote(name));

    uint64_t done = 0;
    for (const Box& slab : cut_up(layout.block, kSlabBytes / layout.element().bytes)) {
      slab_.resize(slab.volume() * layout.element().bytes);
      TRY(reader.read(region.blocks[rank].file_offset + done, slab_));
      const Handle memory(make_space(slab.count));
      select_box(*whole, slab);
      if (H5Dwrite(*dataset, *type, *memory, *whole, H5P_DEFAULT, slab_.data()) < 0) {
        return fail(EIO, "HDF5 cannot write {}; is there room?", quote(name));
      }
      done += slab_.size();
      advance_(slab_.size());
    }
    return kDone;
  }

  const std::string& directory_;
  const Manifest& manifest_;
  hid_t file_;
  const std::function<void(uint64_t)>& advance_;
  Bytes slab_;
};

}  // namespace

Result<std::vector<std::string>> export_version(const std::string& directory,
                                                const Manifest& manifest, const std::string& path,
                                                const std::function<void(uint64_t)>& advance) {
  if (manifest.kind != kArraysKind) {
    return fail(EINVAL, "{} holds the program's own files, not arrays; copy those instead",
                quote(directory));
  }
  H5dont_atexit();  // HDF5 1.10 crashes there over a file that it could not write.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  if (*file < 0) return fail(EIO, "HDF5 cannot make {}", quote(path));
  TRY(Exporter(directory, manifest, *file, advance).copy_parts());
  if (H5Fflush(*file, H5F_SCOPE_LOCAL) < 0)
    return fail(EIO, "HDF5 cannot write {}; is there room?", quote(path));

  std::vector<std::string> warnings;
  for (const SavedRegion& region : manifest.regions) {
    if (region.shape.empty() || !has_gaps(region)) continue;
    warnings.push_back(
        fmt::format("no rank saved some elements of {}, which read as 0", quote(region.name)));
  }
  return warnings;
}

}  // namespace cistern::ckpt
