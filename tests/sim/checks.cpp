#include "tests/sim/checks.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "bbd/worker/client/buffer_tree.hpp"

namespace cistern::sim {
namespace {

using fakes::must;
/// By name.
using Files = std::map<std::string, Result<std::string>>;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

worker::Engine& any_engine(Cluster& cluster) { return *cluster.survivors().back()->engine; }

/// The files under a root, by name, and how many inodes there are.
struct UsageTotals {
  Files files;
  std::map<std::string, Location> paths;
  std::set<InodeId> inodes;

  void attach(Cluster& cluster, InodeId directory, const Location& path, bool unique_names) {
    worker::Engine& engine = any_engine(cluster);
    for (const auto& [name, entry] : must(cluster.clock.finish(engine.names().list(directory)))) {
      const Location here = join_path(path, name);
      const auto found = cluster.clock.finish(engine.names().get_attributes(entry.inode));
      require(static_cast<bool>(found), here.text() + "  names nothing");
      require(inodes.insert(entry.inode).second && found->links == 1,
              here.text() + "  has another name");
      if (S_ISDIR(found->mode)) {
        require(found->parent == directory, here.text() + "  has another parent");
        attach(cluster, entry.inode, here, unique_names);
      } else if (unique_names) {
        paths.emplace(name, here);
        files.emplace(name, cluster.clock.finish(stage::read_text(engine.buffer(), here)));
      }
    }
  }
};

/// But for the roots.
uint64_t count_inodes(Cluster& cluster) {
  return must(cluster.clock.finish(any_engine(cluster).names().count_inodes())).used - 2 -
         cluster.nodes.size();
}

/// A file that lost writes in a crash is unfinished, and may have drained under another name.
const Result<std::string>& contents_under(const Files& files, const std::string& name) {
  const auto found = files.find(files.contains(name + ".partial") ? name + ".partial" : name);
  require(found != files.end(), "the synced file " + name + " is gone");
  return found->second;
}

const std::string& readable(const Result<std::string>& contents) {
  require(static_cast<bool>(contents), contents ? "" : contents.error().message);
  return *contents;
}

void check_promised(const Files& files, const KernelCacheTimeouts& promises, uint64_t crashes) {
  for (const auto& [file, model] : promises.kept) {
    const std::string name = std::to_string(file);
    require(!model.is_certain(crashes) || files.contains(name), name + " is not under its name");
    const std::string objection = model.objection(readable(contents_under(files, name)), crashes);
    require(objection.empty(), fmt::format("file {} {}", file, objection));
  }
  for (const uint32_t file : promises.removed) {
    require(!files.contains(std::to_string(file)), fmt::format("file {} is back", file));
  }
  for (const auto& [name, model] : promises.current) {
    const std::string objection = model.objection(readable(contents_under(files, name)));
    require(objection.empty(), fmt::format("{} {}", name, objection));
  }
}

void check_unpromised(const Files& files, const KernelCacheTimeouts& promises, uint64_t crashes) {
  for (const auto& [name, contents] : files) {
    if (std::isdigit(name.front()) == 0) continue;
    const auto file = static_cast<uint32_t>(std::stoul(name));
    if (promises.kept.contains(file)) continue;
    const auto doomed = promises.doomed.find(file);
    bool right = contents.code() == EIO;
    if (contents && doomed != promises.doomed.end()) {
      right = doomed->second.objection(*contents, crashes).empty();
    } else if (contents) {
      right = contents_of(file).starts_with(*contents);
    }
    require(right, "file " + name + " has bytes that were never written to it");
  }
}

void check_saves(Cluster& cluster, const KernelCacheTimeouts& promises) {
  uint64_t newest = 0;
  for (const auto& [sequence, count] : promises.part_counts) {
    const std::string version = fmt::format("saved/job/{}", sequence);
    if (!std::filesystem::exists(cluster.pfs / version)) continue;
    newest = sequence;
    for (uint32_t rank = 0; rank < count; ++rank) {
      require(cluster.pfs.get(fmt::format("{}/data{}", version, rank)) == part_of(sequence, rank),
              version + " is not whole");
    }
  }
  require(newest >= promises.committed, fmt::format("save {} was not drained", promises.committed));
  require(newest == 0 || std::filesystem::read_symlink(cluster.pfs / "saved/job/latest") ==
                             std::to_string(newest),
          "latest does not name the newest version");
}

}  // namespace

void collect_write_errors(Cluster& cluster, KernelCacheTimeouts& promises) {
  UsageTotals usage_totals;
  usage_totals.attach(cluster, metadata::kFilesRoot, Location::job_files(), true);
  worker::Engine& engine = any_engine(cluster);
  for (auto& [file, model] : promises.kept) {
    const auto found = usage_totals.files.find(std::to_string(file));
    if (found == usage_totals.files.end() || found->second) continue;
    const Location& path = usage_totals.paths.at(found->first);
    const InodeId inode{must(cluster.clock.finish(engine.buffer().stat(path, {}))).identity};
    if (!cluster.clock.finish(engine.contents().sync(inode))) model.intact_at.reset();
  }
}

void check_files(Cluster& cluster, const KernelCacheTimeouts& promises) {
  UsageTotals usage_totals;
  usage_totals.attach(cluster, metadata::kFilesRoot, Location::job_files(), true);
  usage_totals.attach(cluster, metadata::kCheckpointsRoot, Location::checkpoints(), false);
  check_promised(usage_totals.files, promises, cluster.crashes);
  check_unpromised(usage_totals.files, promises, cluster.crashes);
  const uint64_t inodes = count_inodes(cluster);
  require(inodes == usage_totals.inodes.size(),
          fmt::format("{} inodes have a name, of {}", usage_totals.inodes.size(), inodes));
}

void check_drain(Cluster& cluster, const KernelCacheTimeouts& promises) {
  check_saves(cluster, promises);
  // A cache that is held has not repeated all removals and renames.
  if (cluster.record.job.plan->cache() != nullptr) return;
  Files files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(cluster.pfs / "out")) {
    if (entry.is_regular_file())
      files.emplace(entry.path().filename(), read_file(entry.path(), 16 * kMiB));
  }
  check_promised(files, promises, cluster.crashes);
  check_unpromised(files, promises, cluster.crashes);
}

void check_write_back(Cluster& cluster) {
  UsageTotals usage_totals;
  usage_totals.attach(cluster, metadata::kFilesRoot, Location::job_files(), true);
  for (const auto& [name, contents] : usage_totals.files) {
    if (!contents) continue;
    const std::string path =
        cluster.pfs / ("out" + usage_totals.paths.at(name).suffix_after(Location::job_files()));
    const auto has_it = [&, &wanted = *contents](const std::string& place) {
      const auto there = read_file(place, 16 * kMiB);
      return there && *there == wanted;
    };
    require(has_it(path) || has_it(path + ".partial"), path + " is not as the cache has it");
  }
}

void check_rivalry(const fakes::Scratch& storage,
                   const std::map<std::string, std::vector<std::string>>& written, bool late) {
  for (const auto& [name, versions] : written) {
    require(storage.get("out/" + name) == versions.back(),
            fmt::format("{} is not the newest, among {}", name, storage.list("out")));
    require(
        !late || versions.size() == 1 || storage.get("out/" + name + ".~1~") == versions.front(),
        "the older " + name + " is not beside the newer");
  }
  require(storage.list("out").find(".cistern") == std::string::npos, "a temporary file is left");
}

void check_for_leaks(Cluster& cluster) {
  stage::FileSystem& buffer = any_engine(cluster).buffer();
  for (const Location& root : {Location::job_files(), Location::checkpoints()}) {
    for (const std::string& name : must(cluster.clock.finish(buffer.list(root)))) {
      must(cluster.clock.finish(stage::remove_all(buffer, join_path(root, name))));
    }
  }
  std::string left;
  const bool emptied = cluster.comes_true([&] {
    const uint64_t inodes = count_inodes(cluster);
    left = inodes == 0 ? "" : fmt::format(" {} inodes", inodes);
    for (const Process* process : cluster.survivors()) {
      const uint64_t used = process->usage().used_bytes;
      if (used > 0) left += fmt::format(" {} bytes on n{}", used, process->node);
      for (const auto& [name, contents] : cluster.nodes[process->node].disk.files) {
        if (name.find("segment-") != std::string::npos)
          left += fmt::format(" {} on n{}", name, process->node);
      }
    }
    return left.empty();
  });
  require(emptied, "an empty buffer still has" + left);
}

}  // namespace cistern::sim
