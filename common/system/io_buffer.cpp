#include "common/system/io_buffer.hpp"

#include <mutex>
#include <vector>

namespace cistern {
namespace {

struct IdleBuffers {
  std::mutex mutex;
  std::vector<std::unique_ptr<IoBuffer>> buffers;
  size_t limit = 16;
};

/// It is never destroyed, since other threads may still use it while the process exits.
IdleBuffers& idle_buffers() {
  static IdleBuffers& idle = *new IdleBuffers;
  return idle;
}

void give_back(IoBuffer* used) {
  std::unique_ptr<IoBuffer> buffer(used);
  IdleBuffers& idle = idle_buffers();
  const std::scoped_lock lock(idle.mutex);
  if (idle.buffers.size() < idle.limit) idle.buffers.push_back(std::move(buffer));
}

}  // namespace

std::shared_ptr<IoBuffer> take_io_buffer() {
  IdleBuffers& idle = idle_buffers();
  std::unique_ptr<IoBuffer> buffer;
  if (const std::scoped_lock lock(idle.mutex); !idle.buffers.empty()) {
    buffer = std::move(idle.buffers.back());
    idle.buffers.pop_back();
  }
  if (!buffer) buffer = std::make_unique<IoBuffer>();
  return {buffer.release(), give_back};
}

IoBytes::IoBytes(size_t length) {
  if (length <= sizeof(IoBuffer)) {
    owner = take_io_buffer();
  } else {
    owner.reset(::operator new(length), [](void* memory) { ::operator delete(memory); });
  }
  ByteSpan::operator=({static_cast<std::byte*>(owner.get()), length});
}

void keep_io_buffers(size_t count) {
  IdleBuffers& idle = idle_buffers();
  const std::scoped_lock lock(idle.mutex);
  idle.limit = count;
}

}  // namespace cistern
