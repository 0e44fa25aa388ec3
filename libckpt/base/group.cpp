#include "libckpt/base/group.hpp"

#include <algorithm>
#include <array>

#include "common/base/ids.hpp"

namespace cistern::ckpt {

Result<int64_t> Group::begin(Call call, const CallInput& input) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"open", "restore", "save", "save_deferred", "save_tensors", "wait", "should_save",
       "should_stop", "begin_save", "begin_restore", "end", "close"});
  if (some_have_closed_) return fail(EINVAL, "some ranks have closed this checkpoint already");
  // The largest of a value's complement is the complement of its smallest.
  const int64_t made = raw(call);
  std::array<int64_t, 5> largest{made, ~made, input.argument, ~input.argument, input.vote};
  const Status ready = agree(input.ready, largest);
  const auto [last_call, not_first_call, highest, not_lowest, vote] = largest;
  some_have_closed_ = last_call != ~not_first_call && std::cmp_equal(last_call, raw(Call::kClose));
  TRY(ready);
  if (last_call != ~not_first_call) {
    return fail(EINVAL, "the ranks disagree: some call ckpt_{} and some ckpt_{}",
                kNames.at(static_cast<size_t>(~not_first_call)),
                kNames.at(static_cast<size_t>(last_call)));
  }
  if (highest != ~not_lowest) return fail(EINVAL, "the ranks disagree on {}", input.subject);
  return vote;
}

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
