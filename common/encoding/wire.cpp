#include "common/encoding/wire.hpp"

namespace cistern::wire {

void Writer::put_raw(ByteView bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

ByteView Reader::get_raw(size_t length) {
  if (length > rest_.size()) ok_ = false;
  if (!ok_) return {};
  const ByteView taken = rest_.first(length);
  rest_ = rest_.subspan(length);
  return taken;
}

}  // namespace cistern::wire
