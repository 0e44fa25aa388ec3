#include "libckpt/box.hpp"

#include <algorithm>

namespace cistern::ckpt {
namespace {

uint64_t place_in(const Box& block, const Extents& point) {
  int64_t place = 0;
  for (size_t d = 0; d < point.size(); ++d)
    place = place * block.count[d] + point[d] - block.offset[d];
  return static_cast<uint64_t>(place);
}

}  // namespace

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

void for_each_run(const Box& part, const Box& from, const Box& to, const RunVisitor& visit) {
  // A run takes in the last dimension, and each one before that for as long as it spans both
  // blocks.
  size_t outer = part.count.size() - 1;
  auto length = static_cast<uint64_t>(part.count[outer]);
  while (outer > 0 && part.count[outer] == from.count[outer] &&
         part.count[outer] == to.count[outer]) {
    length *= static_cast<uint64_t>(part.count[--outer]);
  }
  Extents point = part.offset;
  for (uint64_t done = 0; done < part.volume(); done += length) {
    if (!visit(place_in(from, point), place_in(to, point), length)) return;
    for (size_t d = outer; d-- > 0;) {
      if (++point[d] < part.offset[d] + part.count[d]) break;
      point[d] = part.offset[d];
    }
  }
}

}  // namespace cistern::ckpt
