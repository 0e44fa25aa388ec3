#include "tests/sim/checks.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "bbd/worker/client/buffer_tree.hpp"

namespace cistern::sim {
namespace {

using fakes::must;
/// Each file's contents, or the error from reading it, by its name.
using Files = std::map<std::string, Result<std::string>>;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

worker::Engine& any_engine(Cluster& cluster) { return *cluster.survivors().back()->engine; }

/// Collects the inodes under a directory, and checks their links and parents. With `unique_names`
/// it also reads each file, and records its contents and path by its name.
struct TreeWalk {
  Files files;
  std::map<std::string, Location> paths;
  std::set<InodeId> inodes;

  void visit(Cluster& cluster, InodeId directory, const Location& path, bool unique_names) {
    worker::Engine& engine = any_engine(cluster);
    for (const auto& [name, entry] : must(cluster.clock.finish(engine.names().list(directory)))) {
      const Location here = join_path(path, name);
      const auto found = cluster.clock.finish(engine.names().get_attributes(entry.inode));
      require(static_cast<bool>(found), here.text() + "  names nothing");
      require(inodes.insert(entry.inode).second && found->links == 1,
              here.text() + "  has another name");
      if (S_ISDIR(found->mode)) {
        require(found->parent == directory, here.text() + "  has another parent");
        visit(cluster, entry.inode, here, unique_names);
      } else if (unique_names) {
        paths.emplace(name, here);
        files.emplace(name, cluster.clock.finish(stage::read_text(engine.buffer(), here)));
      }
    }
  }
};

/// Returns how many inodes the buffer has, not counting its root directories.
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

void check_expected_files(const Files& files, const Expectations& expected, uint64_t crashes) {
  for (const auto& [file, model] : expected.kept) {
    const std::string name = std::to_string(file);
    require(!model.is_certain(crashes) || files.contains(name), name + " is not under its name");
    const std::string violation = model.violation(readable(contents_under(files, name)), crashes);
    require(violation.empty(), fmt::format("file {} {}", file, violation));
  }
  for (const uint32_t file : expected.removed) {
    require(!files.contains(std::to_string(file)), fmt::format("file {} is back", file));
  }
  for (const auto& [name, model] : expected.current) {
    const std::string violation = model.violation(readable(contents_under(files, name)));
    require(violation.empty(), fmt::format("{} {}", name, violation));
  }
}

void check_other_files(const Files& files, const Expectations& expected, uint64_t crashes) {
  for (const auto& [name, contents] : files) {
    if (std::isdigit(name.front()) == 0) continue;
    const auto file = static_cast<uint32_t>(std::stoul(name));
    if (expected.kept.contains(file)) continue;
    const auto maybe_removed = expected.maybe_removed.find(file);
    bool right = contents.code() == EIO;
    if (contents && maybe_removed != expected.maybe_removed.end()) {
      right = maybe_removed->second.violation(*contents, crashes).empty();
    } else if (contents) {
      right = contents_of(file).starts_with(*contents);
    }
    require(right, "file " + name + " has bytes that were never written to it");
  }
}

void check_saves(Cluster& cluster, const Expectations& expected) {
  uint64_t newest = 0;
  for (const auto& [sequence, count] : expected.part_counts) {
    const std::string version = fmt::format("saved/job/{}", sequence);
    if (!std::filesystem::exists(cluster.pfs / version)) continue;
    newest = sequence;
    for (uint32_t rank = 0; rank < count; ++rank) {
      require(cluster.pfs.get(fmt::format("{}/data{}", version, rank)) == part_of(sequence, rank),
              version + " is not whole");
    }
  }
  require(newest >= expected.committed, fmt::format("save {} was not drained", expected.committed));
  require(newest == 0 || std::filesystem::read_symlink(cluster.pfs / "saved/job/latest") ==
                             std::to_string(newest),
          "latest does not name the newest version");
}

}  // namespace

void collect_write_errors(Cluster& cluster, Expectations& expected) {
  TreeWalk walk;
  walk.visit(cluster, metadata::kFilesRoot, Location::job_files(), true);
  worker::Engine& engine = any_engine(cluster);
  for (auto& [file, model] : expected.kept) {
    const auto found = walk.files.find(std::to_string(file));
    if (found == walk.files.end() || found->second) continue;
    const Location& path = walk.paths.at(found->first);
    const InodeId inode{must(cluster.clock.finish(engine.buffer().stat(path, {}))).identity};
    if (!cluster.clock.finish(engine.contents().sync(inode))) model.intact_at.reset();
  }
}

void check_files(Cluster& cluster, const Expectations& expected) {
  TreeWalk walk;
  walk.visit(cluster, metadata::kFilesRoot, Location::job_files(), true);
  walk.visit(cluster, metadata::kCheckpointsRoot, Location::checkpoints(), false);
  check_expected_files(walk.files, expected, cluster.crashes);
  check_other_files(walk.files, expected, cluster.crashes);
  const uint64_t inodes = count_inodes(cluster);
  require(inodes == walk.inodes.size(),
          fmt::format("{} inodes have a name, of {}", walk.inodes.size(), inodes));
}

void check_drain(Cluster& cluster, const Expectations& expected) {
  check_saves(cluster, expected);
  // A cache that is held has not repeated all removals and renames.
  if (cluster.record.job.plan->cache() != nullptr) return;
  Files files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(cluster.pfs / "out")) {
    if (entry.is_regular_file())
      files.emplace(entry.path().filename(), read_file(entry.path(), 16 * kMiB));
  }
  check_expected_files(files, expected, cluster.crashes);
  check_other_files(files, expected, cluster.crashes);
}

void check_write_back(Cluster& cluster) {
  TreeWalk walk;
  walk.visit(cluster, metadata::kFilesRoot, Location::job_files(), true);
  for (const auto& [name, contents] : walk.files) {
    if (!contents) continue;
    const std::string path =
        cluster.pfs / ("out" + walk.paths.at(name).suffix_after(Location::job_files()));
    const auto has_it = [&, &wanted = *contents](const std::string& candidate) {
      const auto there = read_file(candidate, 16 * kMiB);
      return there && *there == wanted;
    };
    require(has_it(path) || has_it(path + ".partial"), path + " is not as the cache has it");
  }
}

void check_competing_drains(const fakes::Scratch& storage,
                            const std::map<std::string, std::vector<std::string>>& written,
                            bool late) {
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
