#include "libckpt/group.hpp"

#include <algorithm>

namespace cistern::ckpt {

Status Group::agree(const Status& mine, std::span<int64_t> values) {
  std::vector<int64_t> all(values.begin(), values.end());
  all.push_back(mine ? 0 : size() - rank());
  maximize(all);
  std::copy(all.begin(), all.end() - 1, values.begin());
  if (all.back() == 0) return kDone;

  const uint32_t first_to_fail = size() - static_cast<uint32_t>(all.back());
  Bytes bytes = wire::encode(mine);
  broadcast(bytes, first_to_fail);
  const Error error = wire::Reader(bytes).next<Status>().error();
  return first_to_fail == 0 ? error : error.within(fmt::format("rank {}", first_to_fail));
}

}  // namespace cistern::ckpt
