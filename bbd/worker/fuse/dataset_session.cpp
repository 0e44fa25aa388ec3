#include "bbd/worker/fuse/dataset_session.hpp"

#include <sys/statvfs.h>

#include "bbd/worker/fuse/channels.hpp"
#include "bbd/worker/fuse/connection.hpp"
#include "bbd/worker/fuse/prefiller.hpp"
#include "bbd/worker/fuse/request_threads.hpp"
#include "bbd/worker/metadata/types.hpp"

namespace cistern::fuse {
namespace {

constexpr double kForEver = 1e9;
constexpr unsigned kPrefillerThreads = 2;
constexpr uint64_t kUnitBytes = 512;
/// Beyond this many requests the kernel throws its read-ahead away, and starts it again later.
constexpr unsigned kMaxReadAheads = 1024;
/// Each read in progress takes a buffer. The others wait without one.
constexpr size_t kReadsOfLane = 8;

dataset::ItemId item_of(fuse_ino_t inode) {
  return static_cast<dataset::ItemId>(inode - FUSE_ROOT_ID);
}

class DatasetMount final : public DatasetSession, private ChannelFiles {
 public:
  DatasetMount(Loop& loop, ThreadPool& lanes, dataset::Volume& volume, const Assignment& assignment,
               const std::string& mount_point, std::function<void()> on_request,
               report::Meter* meter)
      : volume_(volume),
        index_(volume.index()),
        owner_(assignment.owner),
        on_request_(std::move(on_request)),
        meter_(meter),
        prefiller_threads_(loop.add_stalling_pool(kPrefillerThreads)),
        lanes_(lanes),
        prefiller_(loop, prefiller_threads_, volume, mount_point, assignment.plan.memory_bytes),
        reads_(loop, kReadsOfLane * lanes.cores()),
        channels_(loop, *this, meter, true),
        request_threads_(loop, lanes.cores(), std::bind_front(&DatasetMount::process, this)) {}

  Status start(Fd device) {
    TRY_LET(connection, take_over(std::move(device), operations(), this));
    connection_ = std::move(connection);
    request_threads_.start(fuse_session_fd(connection_.get()));
    prefiller_.start(connection_.get());
    return kDone;
  }

  void stop_filling() override { prefiller_.stop(); }
  [[nodiscard]] uint64_t requests() const override { return requests_; }
  [[nodiscard]] std::string failure() const override { return failure_; }

 private:
  static DatasetMount& of(fuse_req_t request) {
    return *static_cast<DatasetMount*>(fuse_req_userdata(request));
  }

  static fuse_lowlevel_ops operations() {
    fuse_lowlevel_ops table{};
    table.init = [](void*, fuse_conn_info* connection) {
      connection->max_write = fabric::kMaxDataBytes;
      connection->max_readahead = UINT32_MAX;
      connection->max_background = connection->congestion_threshold = kMaxReadAheads;
      connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
      connection->want &=
          ~static_cast<unsigned>(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO);
    };
    table.open = [](fuse_req_t req, fuse_ino_t, fuse_file_info*) { fuse_reply_err(req, ENOSYS); };
    table.lookup = [](fuse_req_t req, fuse_ino_t parent, const char* name) {
      of(req).lookup(req, item_of(parent), name);
    };
    table.getattr = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info*) {
      const fuse_entry_param entry = of(req).entry_for(item_of(inode));
      fuse_reply_attr(req, &entry.attr, kForEver);
    };
    table.readlink = [](fuse_req_t req, fuse_ino_t inode) {
      fuse_reply_readlink(req, of(req).index_.target(item_of(inode)));
    };
    table.readdirplus = [](fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                           fuse_file_info*) {
      of(req).list(req, item_of(inode), size, static_cast<uint64_t>(offset));
    };
    table.read = [](fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset, fuse_file_info*) {
      detach(of(req).read(req, item_of(inode), size, static_cast<uint64_t>(offset)));
    };
    table.ioctl = [](fuse_req_t req, fuse_ino_t inode, unsigned command, void*, fuse_file_info*,
                     unsigned, const void* argument, size_t size, size_t) {
      detach(of(req).channels_.serve(req, OpenFile{InodeId{inode}}, command,
                                     copy_of({static_cast<const std::byte*>(argument), size})));
    };
    table.statfs = [](fuse_req_t req, fuse_ino_t) { of(req).report_space(req); };
    return table;
  }

  void process(ByteSpan bytes, const std::shared_ptr<IoBuffer>& /*buffer*/) {
    ++requests_;
    on_request_();
    const fuse_buf request{.size = bytes.size(), .mem = bytes.data()};
    fuse_session_process_buf(connection_.get(), &request);
  }

  /// The job does not wait for what the prefiller lists.
  [[nodiscard]] report::Meter* meter_for(fuse_req_t request) const {
    return prefiller_.is_lister(fuse_req_ctx(request)->pid) ? nullptr : meter_;
  }

  /// Every item belongs to the job's owner and is readable. The source checks the real permissions
  /// when the worker reads it.
  [[nodiscard]] fuse_entry_param entry_for(dataset::ItemId id) const {
    const dataset::Item& item = index_.items[id];
    fuse_entry_param entry{
        .ino = inode_of(id), .attr_timeout = kForEver, .entry_timeout = kForEver};
    struct stat& found = entry.attr;
    found.st_ino = entry.ino;
    found.st_mode = item.mode | S_IRUSR | (S_ISDIR(item.mode) ? S_IXUSR : 0U);
    found.st_nlink = 1;
    found.st_uid = owner_.uid;
    found.st_gid = owner_.gid;
    found.st_size = static_cast<off_t>(item.size);
    found.st_blocks = static_cast<blkcnt_t>(divide_up(item.size, kUnitBytes));
    found.st_atim = found.st_mtim = found.st_ctim = to_timespec(item.mtime_ns);
    return entry;
  }

  void lookup(fuse_req_t request, dataset::ItemId directory, const char* name) {
    report::Call call(meter_for(request), report::Cause::kDatasetReads);
    const std::optional<dataset::ItemId> found = index_.find(directory, name);
    if (found) prefiller_.note_miss(*found);
    const fuse_entry_param entry =
        found ? entry_for(*found) : fuse_entry_param{.entry_timeout = kForEver};
    call.end();
    fuse_reply_entry(request, &entry);
  }

  /// "." and ".." come first.
  void list(fuse_req_t request, dataset::ItemId id, size_t size, uint64_t offset) const {
    report::Call call(meter_for(request), report::Cause::kDatasetReads);
    const dataset::Item& directory = index_.items[id];
    std::string page(size, '\0');
    size_t used = 0;
    for (; offset < directory.size + 2; ++offset) {
      const std::array dots{std::pair(id, "."), std::pair(directory.parent, "..")};
      const auto entry_id = static_cast<dataset::ItemId>(directory.first + offset - 2);
      const auto [listed, name] =
          offset < 2 ? dots.at(offset) : std::pair(entry_id, index_.name(entry_id));
      const fuse_entry_param entry = entry_for(listed);
      const size_t needed = fuse_add_direntry_plus(request, &page[used], size - used, name, &entry,
                                                   static_cast<off_t>(offset + 1));
      if (needed > size - used) break;
      used += needed;
    }
    call.end();
    fuse_reply_buf(request, page.data(), used);
  }

  Task<> read(fuse_req_t request, dataset::ItemId id, size_t size, uint64_t offset) {
    report::Call call(meter_, report::Cause::kDatasetReads);
    prefiller_.note_miss(id);
    const dataset::Item& file = index_.items[id];
    offset = std::min(offset, file.size);
    const Semaphore::Permit permit = co_await reads_.acquire();
    const IoBytes bytes(std::min({size, file.size - offset, fabric::kMaxDataBytes}));
    auto source = report::Source::kLocal;
    const Status filled = co_await volume_.read(file.start + offset, bytes, &source);
    call.end_read(filled ? bytes.size() : 0, source, true);
    const auto reply = [&] {
      return fuse_reply_buf(request, reinterpret_cast<const char*>(bytes.data()), bytes.size());
    };
    if (!filled) {
      failure_ = filled.error().message;
      failed_.warn(failure_);
      fuse_reply_err(request, EIO);
    } else if (bytes.size() < kLargeBytes) {
      reply();
    } else {
      co_await lanes_.run(reply);
    }
  }

  Async<Readable> allow_reading(InodeId inode) override {
    const dataset::Item& file = index_.items[item_of(raw(inode))];
    if (!S_ISREG(file.mode)) co_return fail(EINVAL);
    co_return Readable{{file.start, file.start + file.size}};
  }

  Async<> read(InodeId /*inode*/, uint64_t position, ByteSpan into,
               report::Source* source) override {
    return volume_.read(position, into, source);
  }

  void report_space(fuse_req_t request) const {
    struct statvfs figures{};
    figures.f_bsize = figures.f_frsize = kPageBytes;
    figures.f_blocks = divide_up(index_.pack_bytes(), kPageBytes);
    figures.f_files = index_.items.size();
    figures.f_namemax = metadata::kMaxNameBytes;
    fuse_reply_statfs(request, &figures);
  }

  dataset::Volume& volume_;
  const dataset::Index& index_;
  Owner owner_;
  std::function<void()> on_request_;
  report::Meter* meter_;
  /// The prefiller's threads wait for pages that a reply has to fill, so replies
  /// need other threads.
  ThreadPool& prefiller_threads_;
  ThreadPool& lanes_;
  Prefiller prefiller_;
  Semaphore reads_;
  Channels channels_;
  Connection connection_;
  RequestThreads request_threads_;
  uint64_t requests_ = 0;
  std::string failure_;
  log::Recurring failed_;
};

}  // namespace

Result<std::unique_ptr<DatasetSession>> serve_dataset(
    Loop& loop, ThreadPool& lanes, Fd device, dataset::Volume& volume, const Assignment& assignment,
    const std::string& mount_point, std::function<void()> on_request, report::Meter* meter) {
  auto mount = std::make_unique<DatasetMount>(loop, lanes, volume, assignment, mount_point,
                                              std::move(on_request), meter);
  TRY(mount->start(std::move(device)));
  return std::unique_ptr<DatasetSession>(std::move(mount));
}

}  // namespace cistern::fuse
