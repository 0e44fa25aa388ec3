// The back end of a job that has a buffer: each call is a request to the worker on this node.
#include <fcntl.h>

#include <filesystem>

#include "common/control/client.hpp"
#include "common/plan/job_environment.hpp"
#include "common/plan/object_path.hpp"
#include "libckpt/backend/backend.hpp"
#include "libckpt/base/paths.hpp"
#include "libckpt/base/warning.hpp"

namespace cistern::ckpt {
namespace {

/// An open also waits for backing storage, which may be slow. A long timeout is safe, since the
/// worker has just answered describe().
constexpr Duration kOpenTimeout = 10 * kCallTimeout;
/// How long stall() waits for the reply. A slower worker still gets the request.
constexpr Duration kStallTimeout = 2ms;

class WorkerTransfer final : public Transfer {
 public:
  WorkerTransfer(Client worker, uint64_t id) : worker_(std::move(worker)), id_(id) {}

  Result<bool> test() override { return ask(false); }

  Status wait() override {
    for (;;) {
      TRY_LET(done, ask(true));
      if (done) return kDone;
    }
  }

 private:
  Result<bool> ask(bool wait) {
    if (!done_ || *done_) return done_;
    const auto reply = worker_.ask(AwaitTransfer{id_, wait});
    if (!reply) return done_ = reply.error();
    const std::optional<std::vector<std::string>>& warnings = *reply;
    if (!warnings) return false;
    for (const std::string& warning : *warnings) warn(warning);
    return done_ = true;
  }

  Client worker_;
  uint64_t id_;
  Result<bool> done_ = false;
};

class WorkerBackend final : public Backend, private ObjectStoreAccess {
 public:
  explicit WorkerBackend(const std::string& root)
      : worker_("the buffer's worker", worker_socket(root)),
        mount_(std::filesystem::path(mount_point(root)).lexically_normal()) {}

  Result<BufferFacts> describe() override { return worker_.ask(DescribeBuffer{}); }

  Result<OpenedSet> open(const CheckpointSet& checkpoint_set) override {
    if (under_mount(checkpoint_set.policy.destination.text())) {
      return fail(
          EINVAL,
          "the destination {} is in the buffer, which ends with the job; name backing storage",
          quote(checkpoint_set.policy.destination));
    }
    TRY_LET(opened, worker_.ask(OpenSet{checkpoint_set}, kOpenTimeout));
    opened.buffer_directory = join_path(mount_, opened.buffer_directory);
    return opened;
  }

  [[nodiscard]] std::string pending_directory(const OpenedSet& opened,
                                              const PartId& save) const override {
    return fmt::format("{}/{}{}", opened.buffer_directory, kPendingPrefix, save.sequence);
  }

  void discard(const OpenedSet& opened, const PartId& save) override {
    // If this fails, the next open removes the directory.
    std::ignore = remove_all(pending_directory(opened, save));
  }

  Status hand_over(const CapturePart& request, int arena) override {
    return worker_.ask(request, kCallTimeout, {.sent = arena});
  }

  Status await_part(const PartId& part) override { return worker_.ask_until_true(AwaitPart{part}); }

  Result<DrainStatus> await_drain(const CheckpointSet& checkpoint_set, bool wait) override {
    for (;;) {
      TRY_LET(news, worker_.ask(AwaitDrain{checkpoint_set, wait}));
      if (!wait || news.drained || !news.last) return news;
    }
  }

  [[nodiscard]] stage::SegmentHandle open_segment(const std::string& path,
                                                  uint64_t offset) const override {
    const auto inside = under_mount(path);
    Fd segment;
    const Result<SegmentLocation> location =
        inside ? worker_.ask(OpenSegment{*inside, offset}, kCallTimeout, {.received = &segment})
               : fail(EXDEV);
    if (!location || location->length == 0) return {UINT64_MAX - offset};
    if (segment) return {location->length, std::move(segment), location->offset};
    // The bytes are on another node. Read them directly, so as not to fill this node's page cache.
    return {location->length, Fd(::open(path.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC)), offset,
            true};
  }

  [[nodiscard]] Result<std::unique_ptr<Transfer>> start_transfer(
      Direction direction, const std::string& source,
      const std::string& destination) const override {
    const bool inward = direction == Direction::kIn;
    TRY_LET(from, inward ? on_backing(source) : in_buffer(source));
    TRY_LET(to, inward ? in_buffer(destination) : on_backing(destination));
    TRY_LET(id, worker_.ask(StartTransfer{{.source = from,
                                           .destination = to,
                                           .into_directory = destination.ends_with('/')}}));
    return std::unique_ptr<Transfer>(std::make_unique<WorkerTransfer>(worker_, id));
  }

  [[nodiscard]] Status check_for_outage(int64_t since_ns) const override {
    return worker_.ask(CheckForOutage{since_ns});
  }

  [[nodiscard]] Stalled stall(bool restoring) const override {
    auto ends = make_socket_pair();
    if (!ends) return Stalled();
    std::ignore = worker_.ask(Stall{restoring}, kStallTimeout, {.sent = ends->second.get()});
    return Stalled(std::move(ends->first));
  }

  void note_oversize() const override { std::ignore = worker_.ask(NoteOversize{}); }

  ObjectStoreAccess* object_store() override { return this; }

 private:
  Result<std::vector<stage::Version>> list(const Location& directory) override {
    Fd memory;
    TRY(worker_.ask(ListStored{directory}, kOpenTimeout, {.received = &memory}));
    TRY_LET(bytes, read_all(memory.get(), SIZE_MAX));
    return wire::decode<std::vector<stage::Version>>(bytes_of(bytes));
  }

  Status fetch(const Location& version_directory, const std::string& copy) override {
    const Staging staging{
        .source = join_path(version_directory, ""),
        .destination = join_path(Location::checkpoints(),
                                 fmt::format("{}/{}", name_of(parent_of(copy)), name_of(copy)))};
    const auto id = worker_.ask(StartTransfer{staging});
    Status fetched = id ? WorkerTransfer(worker_, *id).wait() : id.error();
    if (fetched || (id && fetched.code() == ENOENT)) return fetched;
    return Error{ECOMM, fetched.error().message};
  }

  void note_damage(const Location& version_directory, const std::string& reason) override {
    std::ignore = worker_.ask(NoteDamage{version_directory, reason});
  }

  /// The rest of an absolute path after $BB_JOB, if it is in the buffer.
  [[nodiscard]] std::optional<std::string> under_mount(const std::string& path) const {
    const std::string normal = std::filesystem::path(path).lexically_normal();
    if (!is_within(normal, mount_)) return std::nullopt;
    std::string rest = normal.substr(std::min(normal.size(), mount_.size() + 1));
    if (rest.ends_with('/')) rest.pop_back();
    return rest;
  }

  [[nodiscard]] Result<Location> in_buffer(std::string path) const {
    const Location top = Location::job_files();
    if (const Location written = Location::parse(path); written.in_job_files()) {
      path = mount_ + written.suffix_after(top);
    } else if (!path.starts_with('/')) {
      path = under_mount(absolute_path(".")) ? absolute_path(path) : join_path(mount_, path);
    }
    const auto rest = under_mount(path);
    if (!rest) return fail(EINVAL, "{} is not in the buffer, {}", quote(path), quote(mount_));
    return rest->empty() ? top : join_path(top, *rest);
  }

  [[nodiscard]] Result<Location> on_backing(const std::string& path) const {
    if (Location::parse(path).in_object_store()) return read_object_path(path);
    const std::string absolute = absolute_path(path);
    if (!under_mount(absolute) && !starts_with_buffer_variable(path))
      return Location::file_system(absolute);
    return fail(EINVAL, "{} is in the buffer, where a path on backing storage belongs",
                quote(path));
  }

  Client worker_;
  std::string mount_;
};

}  // namespace

std::unique_ptr<Backend> make_worker_backend(const std::string& root) {
  return std::make_unique<WorkerBackend>(absolute_path(root));
}

}  // namespace cistern::ckpt
