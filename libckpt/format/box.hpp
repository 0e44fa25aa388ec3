// Geometry for boxes, which are rectangular parts of a row-major array of any number of dimensions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace cistern::ckpt {

/// One number for each dimension.
using Extents = std::vector<int64_t>;

/// `count` elements from `offset`, in each dimension.
struct Box {
  Extents offset;
  Extents count;

  /// The number of elements.
  [[nodiscard]] uint64_t volume() const;
  bool operator==(const Box&) const = default;
};

/// Returns the elements that are in both boxes. The volume is 0 if there are none.
Box intersect(const Box& one, const Box& other);
/// Returns boxes that together make up `whole` without `part`. `part` must lie inside `whole`.
std::vector<Box> subtract(Box whole, const Box& part);
/// Removes from `boxes` the elements that lie in `cover`, and returns those as boxes.
std::vector<Box> take_out(std::vector<Box>& boxes, const Box& cover);
/// Cuts a box, in row-major order, into boxes of at most `limit` elements.
std::vector<Box> cut_up(const Box& whole, uint64_t limit);

/// Iterates over the box `part`, to copy it between two row-major arrays that hold the boxes `from`
/// and `to`. Each step is a run: as many elements as are contiguous in both arrays.
class Runs {
 public:
  /// Starts at the first run. `part` must not be empty, and must lie in both other boxes. All three
  /// must outlive this object.
  Runs(const Box& part, const Box& from, const Box& to);

  /// The number of elements in each run.
  [[nodiscard]] uint64_t length() const { return length_; }
  /// The index of the current run's first element, in each of the two arrays.
  [[nodiscard]] uint64_t from() const { return index_in(from_); }
  [[nodiscard]] uint64_t to() const { return index_in(to_); }

  /// Moves to the run with this number, counting from 0.
  void seek(uint64_t run);
  /// Moves to the next run. Returns false if there is none.
  bool next();

 private:
  [[nodiscard]] uint64_t index_in(const Box& block) const;

  const Box& part_;
  const Box& from_;
  const Box& to_;
  /// How many leading dimensions are iterated over. The others lie within a run.
  size_t outer_;
  uint64_t length_;
  /// The coordinates of the current run's first element.
  Extents point_;
};

}  // namespace cistern::ckpt
