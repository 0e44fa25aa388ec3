// Small helpers over HDF5's C API.
#pragma once

#include <hdf5.h>

#include <algorithm>

#include "libckpt/format/regions.hpp"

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

/// Makes the HDF5 type for a name in kElementTypes. The caller owns it. Types that HDF5 lacks are
/// made as h5py makes them.
inline hid_t make_type(std::string_view name) {
  if (name == "float16") {
    const hid_t half = H5Tcopy(H5T_IEEE_F32LE);
    H5Tset_fields(half, 15, 10, 5, 0, 10);
    H5Tset_size(half, 2);
    H5Tset_ebias(half, 15);
    return half;
  }
  if (name.starts_with("complex")) {
    const hid_t part = name == "complex64" ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
    const hid_t pair = H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(part));
    H5Tinsert(pair, "r", 0, part);
    H5Tinsert(pair, "i", H5Tget_size(part), part);
    return pair;
  }
  if (name == "bool") {
    const hid_t truth = H5Tenum_create(H5T_STD_I8LE);
    for (const int8_t value : {int8_t{0}, int8_t{1}})
      H5Tenum_insert(truth, value == 0 ? "FALSE" : "TRUE", &value);
    return truth;
  }
  const std::array types{H5T_STD_U8LE,  H5T_STD_I8LE,   H5T_STD_I16LE, H5T_STD_I32LE,
                         H5T_STD_I64LE, H5T_STD_U8LE,   H5T_STD_U16LE, H5T_STD_U32LE,
                         H5T_STD_U64LE, H5T_IEEE_F32LE, H5T_IEEE_F64LE};
  const auto* found = std::ranges::find(kElementTypes, name, &ElementType::name);
  return H5Tcopy(types.at(static_cast<size_t>(found - kElementTypes.begin())));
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
