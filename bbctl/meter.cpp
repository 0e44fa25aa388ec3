#include "bbctl/meter.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/base/units.hpp"

namespace cistern::bbctl {
namespace {

constexpr Duration kPaintInterval = 250ms;
constexpr size_t kBarWidth = 30;

}  // namespace

Meter::Meter(std::string label, uint64_t total_bytes)
    : label_(std::move(label)),
      total_bytes_(std::max<uint64_t>(total_bytes, 1)),
      next_paint_(::isatty(STDERR_FILENO) != 0 ? std::chrono::steady_clock::now() + kPaintInterval
                                               : Instant::max()) {}

Meter::~Meter() {
  if (painted_) std::fputs("\r\033[K", stderr);
}

void Meter::advance(uint64_t bytes) {
  done_bytes_ = std::min(done_bytes_ + bytes, total_bytes_);
  const Instant now = std::chrono::steady_clock::now();
  if (now < next_paint_) return;
  next_paint_ = now + kPaintInterval;
  painted_ = true;
  fmt::print(stderr, "\r\033[K{} [{:<{}}] {} of {}", label_,
             std::string(kBarWidth * done_bytes_ / total_bytes_, '#'), kBarWidth,
             format_size(done_bytes_), format_size(total_bytes_));
}

}  // namespace cistern::bbctl
