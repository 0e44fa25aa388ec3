#include "common/async/poller.hpp"

#include <poll.h>

#include <algorithm>

namespace cistern {

Task<bool> BlockingPoller::wait(int fd, Ready what, Instant deadline) {
  pollfd watched{fd, static_cast<short>(what == Ready::kToRead ? POLLIN : POLLOUT), 0};
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        std::min<Duration>(deadline - std::chrono::steady_clock::now(), 1h));
    if (left <= 0ms) co_return false;
    if (::poll(&watched, 1, static_cast<int>(left.count())) > 0) co_return true;
  }
}

}  // namespace cistern
