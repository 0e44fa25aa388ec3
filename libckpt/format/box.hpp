// Rectangular parts of a row-major array.
#pragma once

#include <cstddef>
#include <cstdint>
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
/// Removes from `boxes` what `cover` covers, and returns that.
std::vector<Box> take_out(std::vector<Box>& boxes, const Box& cover);
/// Cuts a box, in row-major order, into boxes of at most `limit` elements.
std::vector<Box> cut_up(const Box& whole, uint64_t limit);

/// Walks a box that is not empty, in the longest runs that are contiguous in two boxes that hold
/// it.
class Runs {
 public:
  /// The boxes must outlive it.
  Runs(const Box& part, const Box& from, const Box& to);

  /// The elements in each run.
  [[nodiscard]] uint64_t length() const { return length_; }
  /// Where the current run starts in each of the two.
  [[nodiscard]] uint64_t from() const { return place_in(from_); }
  [[nodiscard]] uint64_t to() const { return place_in(to_); }

  void seek(uint64_t run);
  /// False after the last.
  bool next();

 private:
  [[nodiscard]] uint64_t place_in(const Box& block) const;

  const Box& part_;
  const Box& from_;
  const Box& to_;
  /// How many leading dimensions tell runs apart.
  size_t outer_;
  uint64_t length_;
  Extents point_;
};

}  // namespace cistern::ckpt
