#include "libckpt/format/box.hpp"

#include <algorithm>
#include <utility>

namespace cistern::ckpt {

uint64_t Box::volume() const {
  uint64_t elements = 1;
  for (const int64_t length : count) elements *= static_cast<uint64_t>(length);
  return elements;
}

Box intersect(const Box& one, const Box& other) {
  Box both = one;
  for (size_t d = 0; d < one.count.size(); ++d) {
    const int64_t end = std::min(one.offset[d] + one.count[d], other.offset[d] + other.count[d]);
    both.offset[d] = std::max(one.offset[d], other.offset[d]);
    both.count[d] = std::max<int64_t>(end - both.offset[d], 0);
  }
  return both;
}

std::vector<Box> subtract(Box whole, const Box& part) {
  std::vector<Box> rest;
  for (size_t d = 0; d < whole.count.size(); ++d) {
    Box before = whole;
    before.count[d] = part.offset[d] - whole.offset[d];
    Box after = whole;
    after.offset[d] = part.offset[d] + part.count[d];
    after.count[d] = whole.count[d] - before.count[d] - part.count[d];
    if (before.count[d] > 0) rest.push_back(std::move(before));
    if (after.count[d] > 0) rest.push_back(std::move(after));
    whole.offset[d] = part.offset[d];
    whole.count[d] = part.count[d];
  }
  return rest;
}

std::vector<Box> take_out(std::vector<Box>& boxes, const Box& cover) {
  std::vector<Box> covered;
  for (Box& box : std::exchange(boxes, {})) {
    Box part = intersect(box, cover);
    if (part.volume() == 0) {
      boxes.push_back(std::move(box));
      continue;
    }
    std::ranges::move(subtract(std::move(box), part), std::back_inserter(boxes));
    covered.push_back(std::move(part));
  }
  return covered;
}

std::vector<Box> cut_up(const Box& whole, uint64_t limit) {
  if (whole.volume() == 0) return {};
  if (whole.volume() <= limit) return {whole};
  size_t d = 0;
  while (whole.count[d] == 1) ++d;
  const uint64_t row = whole.volume() / static_cast<uint64_t>(whole.count[d]);
  const auto step = static_cast<int64_t>(std::max<uint64_t>(limit / row, 1));
  std::vector<Box> pieces;
  for (int64_t done = 0; done < whole.count[d]; done += step) {
    Box slab = whole;
    slab.offset[d] += done;
    slab.count[d] = std::min(step, whole.count[d] - done);
    std::ranges::move(cut_up(slab, limit), std::back_inserter(pieces));
  }
  return pieces;
}

Runs::Runs(const Box& part, const Box& from, const Box& to)
    : part_(part),
      from_(from),
      to_(to),
      outer_(part.count.size() - 1),
      length_(static_cast<uint64_t>(part.count.back())),
      point_(part.offset) {
  // A run takes in the last dimension, and each one before that for as long as it spans both boxes.
  while (outer_ > 0 && part.count[outer_] == from.count[outer_] &&
         part.count[outer_] == to.count[outer_]) {
    length_ *= static_cast<uint64_t>(part.count[--outer_]);
  }
}

void Runs::seek(uint64_t run) {
  auto rest = static_cast<int64_t>(run);
  for (size_t d = outer_; d-- > 0;) {
    point_[d] = part_.offset[d] + (rest % part_.count[d]);
    rest /= part_.count[d];
  }
}

bool Runs::next() {
  for (size_t d = outer_; d-- > 0;) {
    if (++point_[d] < part_.offset[d] + part_.count[d]) return true;
    point_[d] = part_.offset[d];
  }
  return false;
}

uint64_t Runs::index_in(const Box& block) const {
  int64_t index = 0;
  for (size_t d = 0; d < point_.size(); ++d)
    index = (index * block.count[d]) + point_[d] - block.offset[d];
  return static_cast<uint64_t>(index);
}

}  // namespace cistern::ckpt
