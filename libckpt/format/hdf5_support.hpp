// What every use of HDF5's C API needs.
#pragma once

#include <hdf5.h>

#include <algorithm>

#include "libckpt/regions.hpp"

namespace cistern::ckpt {

/// Owns an HDF5 identifier of any kind.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

inline hid_t hdf5_type(std::string_view name) {
  const std::array<hid_t, kElementTypes.size()> types{
      H5T_STD_U8LE,  H5T_STD_I8LE,  H5T_STD_I16LE, H5T_STD_I32LE,  H5T_STD_I64LE, H5T_STD_U8LE,
      H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE, H5T_IEEE_F32LE, H5T_IEEE_F64LE};
  const auto* found = std::ranges::find(kElementTypes, name, &ElementType::name);
  return types.at(static_cast<size_t>(found - kElementTypes.begin()));
}

inline std::vector<hsize_t> to_hdf5(const Extents& extents) {
  return {extents.begin(), extents.end()};
}

inline hid_t make_space(const Extents& extents) {
  return H5Screate_simple(static_cast<int>(extents.size()), to_hdf5(extents).data(), nullptr);
}

inline void select_box(hid_t space, const Box& box) {
  H5Sselect_hyperslab(space, H5S_SELECT_SET, to_hdf5(box.offset).data(), nullptr,
                      to_hdf5(box.count).data(), nullptr);
}

}  // namespace cistern::ckpt
