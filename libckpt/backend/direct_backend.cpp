// The back end of a program that has no buffer: a thread writes each part to backing storage.
//
// The threads cannot use MPI, and a save must not wait for the application's next call. So they
// coordinate through the save's directory. Each writes a part record there, which lists its files
// or gives its error, and the thread that finds all the records commits the version.
#include <unistd.h>

#include <map>

#include "common/async/blocking_clock.hpp"
#include "common/encoding/wire.hpp"
#include "common/system/process.hpp"
#include "libckpt/backend/backend.hpp"
#include "libckpt/base/background.hpp"
#include "libckpt/base/paths.hpp"
#include "libckpt/base/warning.hpp"
#include "stage/checkpoint/destination_lock.hpp"
#include "stage/checkpoint/drain.hpp"
#include "stage/checkpoint/pending_version.hpp"
#include "stage/checkpoint/retention.hpp"
#include "stage/checkpoint/versions.hpp"
#include "stage/copy/directives.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::ckpt {
namespace {

using PartRecord = Result<std::vector<ManifestFile>>;

/// What the staging code needs in order to run in one thread, with every call blocking.
struct Storage final : stage::CopyPool {
  BlockingClock clock;
  InlinePool pool;
  std::unique_ptr<stage::BackingFileSystem> tree = stage::make_posix_tree(pool);
  stage::Trees trees = stage::Trees::without_buffer({*tree});

  [[nodiscard]] uint32_t size() const override { return 1; }
  Async<stage::WorkItem::Reply> assign(NodeId /*worker*/,
                                       const stage::WorkItem& work_item) override {
    co_return co_await stage::carry_out(trees, work_item);
  }
};

/// A destination lock that all the handles of one process share, if they use the same directory.
class SharedLock {
 public:
  explicit SharedLock(const Location& directory)
      : destination_lock_(storage_.trees.backing(), directory, owner()) {}
  SharedLock(const SharedLock&) = delete;
  SharedLock& operator=(const SharedLock&) = delete;
  ~SharedLock() { run_blocking(destination_lock_.release()); }

  static std::shared_ptr<SharedLock> on(const Location& directory) {
    static std::mutex mutex;
    static std::map<Location, std::weak_ptr<SharedLock>> locks;
    const std::scoped_lock lock(mutex);
    std::erase_if(locks, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<SharedLock> destination_lock = locks[directory].lock();
    if (!destination_lock)
      locks[directory] = destination_lock = std::make_shared<SharedLock>(directory);
    return destination_lock;
  }

  Result<std::string> take(uint32_t umask) {
    const std::scoped_lock lock(mutex_);
    return run_blocking(destination_lock_.take(umask));
  }

 private:
  static std::string owner() {
    const std::string job = environment_variable("SLURM_JOB_ID");
    return job.empty() ? this_process() : fmt::format("job {} ({})", job, this_process());
  }

  std::mutex mutex_;
  Storage storage_;
  stage::DestinationLock destination_lock_;
};

class DirectTransfer final : public Transfer {
 public:
  explicit DirectTransfer(const Staging& request) {
    copier_.start([this, request]() -> Status {
      const stage::Context context{storage_.clock,
                                   storage_.trees,
                                   storage_,
                                   {fmt::format("{}-{:x}", ::getpid(), storage_.clock.wall_ns())}};
      TRY_LET(warnings, run_blocking(stage::run_request(context, request)));
      for (const std::string& warning : warnings) warn(warning);
      return kDone;
    });
  }

  Result<bool> test() override {
    if (copier_.is_busy()) return false;
    TRY(wait());
    return true;
  }

  Status wait() override {
    if (outcome_) outcome_ = copier_.finish();
    return outcome_;
  }

 private:
  Storage storage_;
  Status outcome_ = kDone;
  Background copier_;
};

Status check_not_in_object_store(const Location& path) {
  if (!path.in_object_store()) return kDone;
  return fail(ENODEV,
              "{} is reached through a buffer, and this process has none; ask for one, or start "
              "it with 'bbctl run'",
              quote(path));
}

Location save_directory(const PartId& save) {
  return join_path(save.checkpoint_set.directory(),
                   fmt::format("{}{}", stage::kTemporaryPrefix, save.sequence));
}

Location files_directory(const PartId& save) { return join_path(save_directory(save), "files"); }

class DirectBackend final : public Backend {
 public:
  Result<BufferFacts> describe() override { return BufferFacts{}; }

  Result<OpenedSet> open(const CheckpointSet& checkpoint_set) override {
    TRY(check_not_in_object_store(checkpoint_set.policy.destination));
    destination_lock_ = SharedLock::on(checkpoint_set.directory());
    TRY_LET(warning, destination_lock_->take(checkpoint_set.umask));
    return OpenedSet{.warning = warning};
  }

  [[nodiscard]] std::string pending_directory(const OpenedSet& /*opened*/,
                                              const PartId& save) const override {
    return files_directory(save).text();
  }

  void discard(const OpenedSet& /*opened*/, const PartId& save) override {
    std::ignore = remove_all(save_directory(save).text());
  }

  Status hand_over(const CapturePart& request, int arena) override {
    writer_.start([this, request, arena]() -> Status {
      const Status stored = store(request, arena);
      if (stored) return kDone;
      return stored.error().within(fmt::format("version {} of {} was not written",
                                               request.part.version,
                                               quote(request.part.checkpoint_set.name)));
    });
    return kDone;
  }

  Status await_part(const PartId& /*part*/) override { return writer_.finish(); }

  Result<DrainStatus> await_drain(const CheckpointSet& /*checkpoint_set*/, bool wait) override {
    DrainStatus news{.drained = true};
    if (!wait || !recorded_) return news;
    // Where directories are cached, as on NFS, each rank may have missed another's part record.
    const CapturePart& request = *recorded_;
    TRY(commit_if_complete(request));
    const PartId& save = request.part;
    const Location version =
        join_path(save.checkpoint_set.directory(), std::to_string(save.version));
    const auto manifest = run_blocking(stage::read_manifest(*storage_.tree, version));
    if (manifest) news.committed_sequence = manifest->sequence;
    recorded_.reset();
    return news;
  }

  [[nodiscard]] stage::SegmentHandle open_segment(const std::string& /*path*/,
                                                  uint64_t offset) const override {
    return {UINT64_MAX - offset};
  }

  [[nodiscard]] Result<std::unique_ptr<Transfer>> start_transfer(
      Direction /*direction*/, const std::string& source,
      const std::string& destination) const override {
    if (starts_with_buffer_variable(source) || starts_with_buffer_variable(destination)) {
      return fail(ENODEV, "this process has no buffer, and so no {}", Location::job_files());
    }
    TRY(check_not_in_object_store(Location::parse(source)));
    TRY(check_not_in_object_store(Location::parse(destination)));
    const Staging request{.source = Location::file_system(absolute_path(source)),
                          .destination = Location::file_system(absolute_path(destination)),
                          .into_directory = destination.ends_with('/')};
    if (request.destination.text().starts_with(join_path(request.source, "").text())) {
      return fail(EINVAL, "{} cannot be copied into itself", quote(source));
    }
    return std::unique_ptr<Transfer>(std::make_unique<DirectTransfer>(request));
  }

 private:
  Status store(const CapturePart& request, int arena) {
    if (!pending_version_) {
      pending_version_ = std::make_unique<stage::PendingVersion>(
          storage_.clock, storage_.pool, *storage_.tree, files_directory(request.part),
          request.part.checkpoint_set.umask);
    }
    Status stored = request.captured;
    if (stored && request.adopts_files) {
      const stage::Digester digester = [this](const stage::Digest& range) {
        return stage::digest(storage_.pool, *storage_.tree, range);
      };
      stored = run_blocking(pending_version_->adopt_files(digester, 1));
    }
    if (stored) stored = run_blocking(pending_version_->store(request.ranges, arena));
    if (!request.last) return stored;

    const auto pending_version = std::exchange(pending_version_, nullptr);
    const PartRecord part_record =
        stored ? run_blocking(pending_version->finish()) : stored.error();
    // Remove a part that failed, since its space may be needed for the part record.
    if (!part_record && !request.ranges.empty()) {
      ::unlink(join_path(files_directory(request.part), request.ranges.front().name).c_str());
    }
    const Status recorded = write_part_record(request, part_record);
    return part_record ? recorded : part_record.error();
  }

  Status write_part_record(const CapturePart& request, const PartRecord& part_record) {
    const Location directory = save_directory(request.part);
    const Location records_directory = join_path(directory, "receipts");
    const std::string name = std::to_string(request.part.rank);
    const Location temp_file = join_path(directory, name);
    TRY(make_directories(records_directory.text()));
    TRY(run_blocking(stage::write_new(*storage_.tree, temp_file, wire::encode(part_record))));
    TRY(run_blocking(storage_.tree->rename(temp_file, join_path(records_directory, name))));
    return commit_if_complete(recorded_.emplace(request));
  }

  Status commit_if_complete(const CapturePart& request) {
    const Location directory = save_directory(request.part);
    const Location records_directory = join_path(directory, "receipts");
    // Several ranks may find all the records, but only one can rename their directory, and that one
    // commits. Each uses a new name of its own. With a common name, an NFS client that has cached
    // the old name would see the winner's rename as its own success.
    const Location taken = join_path(directory, fmt::format("taken-{}", request.part.rank));
    const auto names = run_blocking(storage_.tree->list(records_directory));
    if (names && names->size() < request.part_count) return kDone;
    const Status won =
        names ? run_blocking(storage_.tree->rename(records_directory, taken)) : status_of(names);
    if (won.code() == ENOENT || won.code() == ENOTDIR || won.code() == ESTALE) return kDone;
    Status committed = won ? commit(request.part, taken, *names) : won;
    if (won) std::ignore = remove_all(directory.text());
    return committed;
  }

  Status commit(const PartId& save, const Location& records_directory,
                std::span<const std::string> names) {
    std::vector<ManifestFile> files;
    for (const std::string& name : names) {
      TRY_LET(bytes, read_file(join_path(records_directory, name).text(), kGiB));
      TRY_LET(part_record, wire::decode<PartRecord>(bytes_of(bytes)));
      TRY(part_record);
      std::ranges::move(*part_record, std::back_inserter(files));
    }
    stage::BackingFileSystem& tree = *storage_.tree;
    const Location directory = save.checkpoint_set.directory();
    const auto newest =
        run_blocking(stage::read_manifest(tree, join_path(directory, stage::kLatestName)));
    if (newest && newest->sequence > save.sequence) return stage::overtaken();

    const Location pending = files_directory(save);
    TRY_LET(manifest, run_blocking(stage::write_manifest(storage_.clock, tree, pending, save,
                                                         std::move(files))));
    TRY(sync_directory(pending.text()));
    TRY(run_blocking(stage::check_whole(tree, pending, manifest)));
    TRY_LET(warnings, run_blocking(stage::publish_version(tree, pending, manifest, directory,
                                                          save.checkpoint_set.policy.keep)));
    if (const Status removed = run_blocking(stage::remove_retired(tree, directory)); !removed) {
      warnings.push_back(removed.error().message);
    }
    for (const std::string& warning : warnings) warn(warning);
    return kDone;
  }

  Storage storage_;
  std::shared_ptr<SharedLock> destination_lock_;
  /// The part that is being written, from its first range to its last.
  std::unique_ptr<stage::PendingVersion> pending_version_;
  /// The last part whose record was written, until await_drain() has checked its commit.
  std::optional<CapturePart> recorded_;
  Background writer_;
};

}  // namespace

std::unique_ptr<Backend> make_direct_backend() { return std::make_unique<DirectBackend>(); }

}  // namespace cistern::ckpt
