#include "bbd/worker/store/posix_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <shared_mutex>

#include "common/base/range.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::store {
namespace {

/// The alignment of a direct transfer's offset, length and memory. It suits any device's sectors.
const auto kPage = static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));

bool is_on_page(const std::byte* memory) {
  return reinterpret_cast<uintptr_t>(memory) % kPage == 0;
}

/// Returns the whole pages in a range.
Range pages_within(Range range) {
  return {divide_up(range.begin, kPage) * kPage, range.end / kPage * kPage};
}

bool is_cached(int fd, uint64_t offset) {
  void* view =
      ::mmap(nullptr, 1, PROT_NONE, MAP_SHARED, fd, static_cast<off_t>(offset / kPage * kPage));
  if (view == MAP_FAILED) return false;
  unsigned char state = 0;
  ::mincore(view, 1, &state);
  ::munmap(view, 1);
  return (state & 1U) != 0;
}

class PosixFile final : public DiskFile {
 public:
  PosixFile(Fd file, WriteQueue* queue) : cached_(std::move(file)), queue_(queue) {}
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;
  ~PosixFile() override { std::ignore = await_writes(kWhole); }

  Result<size_t> read(uint64_t offset, ByteSpan into) override {
    const std::shared_lock lock(starting_);
    std::ignore = await_writes(kWhole);
    return read_at(cached_.get(), offset, into);
  }

  size_t read_direct(uint64_t offset, ByteSpan into) override {
    if (into.size() < kMinDirectBytes || offset % kPage != 0 || direct() < 0) return 0;
    std::ignore = await_writes({offset, offset + into.size()});
    if (is_cached(cached_.get(), offset + (into.size() / 2))) return 0;
    if (is_on_page(into.data()) && into.size() % kPage == 0) return read_pages(offset, into);
    const std::shared_ptr<IoBuffer> buffer = take_io_buffer();
    size_t done = 0;
    for (size_t step = 0; step == done && done < into.size();) {
      const size_t wanted = std::min(into.size() - done, buffer->bytes.size());
      const ByteSpan pages = ByteSpan(buffer->bytes).first(divide_up(wanted, kPage) * kPage);
      const size_t length = std::min(read_pages(offset + done, pages), wanted);
      copy_bytes(pages.first(length), into.subspan(done));
      done += length;
      step += wanted;
    }
    return done;
  }

  Status write(uint64_t offset, ByteView bytes) override {
    TRY(await_writes({offset, offset + bytes.size()}));
    return write_at(cached_.get(), offset, bytes);
  }

  Status start_write(uint64_t offset, const SharedBytes& bytes, uint64_t expected_end) override {
    const Range whole{offset, offset + bytes.size()};
    if (bytes.size() < kMinDirectBytes || direct() < 0) return write(offset, bytes);
    TRY(await_writes(whole));
    if (!allocate(whole, expected_end)) return write(offset, bytes);
    const Range pages = pages_within(whole);
    TRY(write_at(cached_.get(), offset, bytes.first(pages.begin - offset)));
    TRY(write_at(cached_.get(), pages.end, bytes.subspan(pages.end - offset)));
    const SharedBytes body = bytes.slice(pages.begin - offset, pages.size());
    if (body.owner && is_on_page(body.data())) {
      start_pages(pages.begin, body);
      return kDone;
    }
    for (uint64_t at = 0; at < body.size(); at += sizeof(IoBuffer)) {
      const IoBytes copy(std::min(body.size() - at, sizeof(IoBuffer)));
      copy_bytes(body.subspan(at, copy.size()), copy);
      start_pages(pages.begin + at, copy.shared());
    }
    return kDone;
  }

  Status finish_writes() override { return await_writes(kWhole); }

  Status punch(uint64_t offset, uint64_t length) override {
    std::ignore = await_writes({offset, offset + length});
    return status_of_call(::fallocate(cached_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                      static_cast<off_t>(offset), static_cast<off_t>(length)));
  }

  Status truncate(uint64_t length) override {
    std::ignore = await_writes(kWhole);
    const std::scoped_lock lock(allocating_);
    allocated_ = {};
    return status_of_call(::ftruncate(cached_.get(), static_cast<off_t>(length)));
  }

  void write_behind() override { ::sync_file_range(cached_.get(), 0, 0, SYNC_FILE_RANGE_WRITE); }

  Status sync() override {
    TRY(await_writes(kWhole));
    return status_of_call(::fdatasync(cached_.get()));
  }

 private:
  static constexpr Range kWhole{0, UINT64_MAX};

  struct Started {
    uint64_t number = 0;
    Range range;
  };

  /// Returns a second descriptor that has O_DIRECT, or -1 if the device does not take that.
  int direct() {
    std::call_once(opening_, [this] {
      if (queue_ == nullptr) return;
      const std::string path = fmt::format("/proc/self/fd/{}", cached_.get());
      direct_ = Fd(::open(path.c_str(), O_RDWR | O_DIRECT | O_CLOEXEC));
    });
    return direct_.get();
  }

  size_t read_pages(uint64_t offset, ByteSpan into) {
    const ssize_t length = ::pread(direct(), into.data(), into.size(), static_cast<off_t>(offset));
    return length < 0 ? 0 : static_cast<size_t>(length);
  }

  /// A direct write is asynchronous only within the file's size, and a lack of space has to show
  /// before it is started. Allocating waits for the writes in flight, so it is done ahead.
  bool allocate(Range range, uint64_t expected_end) {
    const std::scoped_lock lock(allocating_);
    if (allocated_.begin <= range.begin && range.end <= allocated_.end) return true;
    range.end = std::max(range.end, expected_end);
    if (::fallocate(cached_.get(), 0, static_cast<off_t>(range.begin),
                    static_cast<off_t>(range.size())) != 0)
      return false;
    const bool extends = allocated_.begin <= range.begin && range.begin <= allocated_.end;
    allocated_ = {extends ? allocated_.begin : range.begin, range.end};
    return true;
  }

  /// Bytes that the device refuses go to the page cache. They can still be read and replicated from
  /// there, and a sync reports the failure.
  void start_pages(uint64_t offset, const SharedBytes& bytes) {
    const std::scoped_lock starting(starting_);
    std::unique_lock lock(mutex_);
    const auto started =
        in_flight_.insert(in_flight_.end(), {++writes_started_, {offset, offset + bytes.size()}});
    lock.unlock();
    queue_->start(direct(), offset, bytes, [this, started, offset, bytes](bool written) {
      const Status kept = written ? kDone : write_at(cached_.get(), offset, bytes);
      const std::scoped_lock ending(mutex_);
      if (!kept) failure_ = kept;
      in_flight_.erase(started);
      write_ended_.notify_all();
    });
  }

  /// Waits for the writes to a range that have been started so far. Fails if any write to the file
  /// has ever been lost.
  Status await_writes(Range range) {
    std::unique_lock lock(mutex_);
    const auto is_awaited = [range, last = writes_started_](const Started& one) {
      return one.number <= last && overlap(one.range, range);
    };
    write_ended_.wait(lock, [&] { return std::ranges::none_of(in_flight_, is_awaited); });
    return failure_;
  }

  Fd cached_;
  WriteQueue* queue_;
  std::once_flag opening_;
  Fd direct_;
  std::mutex allocating_;
  /// The last range that allocate() has reserved.
  Range allocated_{};
  /// Keeps cached reads apart from direct writes. The kernel's read-ahead may reach any page, and
  /// must not cache one that a write has yet to fill.
  std::shared_mutex starting_;
  /// Guards the members below it.
  std::mutex mutex_;
  std::condition_variable write_ended_;
  std::list<Started> in_flight_;
  uint64_t writes_started_ = 0;
  Status failure_ = kDone;
};

}  // namespace

std::unique_ptr<DiskFile> make_posix_file(Fd file, WriteQueue* queue) {
  return std::make_unique<PosixFile>(std::move(file), queue);
}

}  // namespace cistern::store
