// Rectangular parts of a row-major array.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace cistern::ckpt {

using Extents = std::vector<int64_t>;

struct Box {
  Extents offset;
  Extents count;

  [[nodiscard]] uint64_t volume() const;
  bool operator==(const Box&) const = default;
};

Box intersect(const Box& one, const Box& other);
/// Boxes that together are `whole` without `part`, which lies inside it.
std::vector<Box> subtract(Box whole, const Box& part);

/// A run of elements, by its place in each of two blocks.
using RunVisitor = std::function<bool(uint64_t from, uint64_t to, uint64_t length)>;

/// Visits `part` in the longest runs that are contiguous in both `from` and `to`, which hold it,
/// until the visitor returns false.
void for_each_run(const Box& part, const Box& from, const Box& to, const RunVisitor& visit);

}  // namespace cistern::ckpt
