// Random calls from all nodes, each made both in the buffer and in a directory on a local disk.
//
// The nodes of a sandbox share one kernel, so that directory is the model for all of them. It lies
// under the working directory. CISTERN_SEED and CISTERN_STEPS choose another run, or a longer one.
#include <dirent.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include <filesystem>
#include <random>
#include <set>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "tests/cluster/posix/support.hpp"

namespace cistern::posix {
namespace {

/// A call's arguments, drawn once for both sides.
struct Draw {
  std::string path;
  std::string other;
  size_t slot = 0;
  off_t offset = 0;
  size_t length = 0;
  uint32_t choice = 0;

  template <class T>
  [[nodiscard]] T among(std::initializer_list<T> choices) const {
    return *(choices.begin() + (choice % choices.size()));
  }
};

/// One of the two file systems, as one rank has it open.
struct Side {
  std::string root;
  std::array<Fd, 3> files{};

  [[nodiscard]] std::string at(const std::string& path) const { return root + "/" + path; }
};

std::string said(int64_t returned) {
  return returned < 0 ? fail(errno).message : std::to_string(returned);
}

std::string described(int returned, const struct stat& found) {
  if (returned != 0) return said(returned);
  // Times differ but for those that were set, which are long ago.
  return fmt::format("mode {:o}, {} links, {} bytes, mtime {}", found.st_mode, found.st_nlink,
                     S_ISDIR(found.st_mode) ? 0 : found.st_size,
                     found.st_mtime < 1000 ? found.st_mtime : -1);
}

std::string digest(ssize_t length, const std::string& bytes) {
  if (length < 0) return said(length);
  return fmt::format("{} bytes, sum {}", length,
                     crc32c(bytes_of(bytes).first(static_cast<size_t>(length))));
}

std::string data_for(const Draw& draw) {
  std::string bytes(draw.length, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>((i / 3) + draw.choice);
  return bytes;
}

std::string read_some(int fd, off_t offset, size_t length) {
  std::string bytes(length, '\0');
  return digest(::pread(fd, bytes.data(), length, offset), bytes);
}

std::string list(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(directory.c_str()), ::closedir);
  if (!stream) return said(-1);
  std::set<std::string> names;
  while (const dirent* entry = ::readdir(stream.get()))
    names.insert(fmt::format("{}:{}", &entry->d_name[0], entry->d_type));
  return fmt::format("{}", fmt::join(names, " "));
}

struct Call {
  std::string_view name;
  unsigned weight;
  std::string (*make)(Side&, const Draw&);
};

// clang-format off
constexpr auto kCalls = std::to_array<Call>({
    {"open", 12, [](Side& side, const Draw& draw) {
       side.files.at(draw.slot) = open_at(side.at(draw.path), draw.among({
           O_RDWR | O_CREAT, O_RDWR | O_CREAT, O_RDWR, O_RDONLY, O_WRONLY | O_CREAT | O_TRUNC,
           O_RDWR | O_CREAT | O_EXCL, O_RDWR | O_CREAT | O_APPEND}));
       std::string outcome = said(std::min(side.files.at(draw.slot).get(), 0));
       // Directories' locks hold within a node, and a removed one is gone for the others.
       struct stat found{};
       if (::fstat(side.files.at(draw.slot).get(), &found) == 0 && S_ISDIR(found.st_mode)) {
         side.files.at(draw.slot).close();
       }
       return outcome;
     }},
    {"close", 1, [](Side& side, const Draw& draw) {
       return said(::close(side.files.at(draw.slot).release()));
     }},
    {"pwrite", 14, [](Side& side, const Draw& draw) {
       return said(::pwrite(side.files.at(draw.slot).get(), data_for(draw).data(), draw.length, draw.offset));
     }},
    {"pread", 14, [](Side& side, const Draw& draw) {
       return read_some(side.files.at(draw.slot).get(), draw.offset / 4, 4 * draw.length);
     }},
    {"cat", 5, [](Side& side, const Draw& draw) {
       const Fd file = open_at(side.at(draw.path), O_RDONLY);
       return file ? read_some(file.get(), 0, 1 << 20) : said(-1);
     }},
    {"ftruncate", 2, [](Side& side, const Draw& draw) {
       return said(::ftruncate(side.files.at(draw.slot).get(), draw.offset));
     }},
    {"truncate", 1, [](Side& side, const Draw& draw) {
       return said(::truncate(side.at(draw.path).c_str(), draw.offset));
     }},
    {"fallocate", 3, [](Side& side, const Draw& draw) {
       const int mode = draw.among({0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE});
       const int fd = side.files.at(draw.slot).get();
       std::string outcome = said(::fallocate(fd, mode, draw.offset, static_cast<off_t>(draw.length)));
       ::futimens(fd, nullptr);  // File systems differ on whether it is a change.
       return outcome;
     }},
    {"seek to the end", 2, [](Side& side, const Draw& draw) {
       return said(::lseek(side.files.at(draw.slot).get(), 0, SEEK_END));
     }},
    {"fstat", 4, [](Side& side, const Draw& draw) {
       struct stat found{};
       return described(::fstat(side.files.at(draw.slot).get(), &found), found);
     }},
    {"lstat", 10, [](Side& side, const Draw& draw) {
       struct stat found{};
       return described(::lstat(side.at(draw.path).c_str(), &found), found);
     }},
    {"list", 5, [](Side& side, const Draw& draw) { return list(side.at(parent_of(draw.path))); }},
    {"mkdir", 4, [](Side& side, const Draw& draw) {
       return said(::mkdir(side.at(draw.path).c_str(), 0750));
     }},
    {"rmdir", 2, [](Side& side, const Draw& draw) { return said(::rmdir(side.at(draw.path).c_str())); }},
    {"unlink", 4, [](Side& side, const Draw& draw) { return said(::unlink(side.at(draw.path).c_str())); }},
    {"rename", 7, [](Side& side, const Draw& draw) {
       // As mv(1) does. See docs/semantics.md on directories that another node has moved.
       for (const std::string& path : {draw.path, draw.other}) ::faccessat(AT_FDCWD, side.at(path).c_str(), F_OK, AT_SYMLINK_NOFOLLOW);
       return said(::renameat2(AT_FDCWD, side.at(draw.path).c_str(), AT_FDCWD, side.at(draw.other).c_str(),
                               draw.among<unsigned>({0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE})));
     }},
    {"link", 3, [](Side& side, const Draw& draw) {
       return said(::link(side.at(draw.path).c_str(), side.at(draw.other).c_str()));
     }},
    {"symlink", 1, [](Side& side, const Draw& draw) {
       return said(::symlink(draw.other.c_str(), side.at(draw.path).c_str()));
     }},
    {"readlink", 1, [](Side& side, const Draw& draw) {
       std::string target(100, '\0');
       return digest(::readlink(side.at(draw.path).c_str(), target.data(), target.size()), target);
     }},
    {"chmod", 2, [](Side& side, const Draw& draw) {
       return said(::chmod(side.at(draw.path).c_str(), draw.among<mode_t>({0755, 0700, 0770, 0711, 0777, 0500})));
     }},
    {"utimens", 2, [](Side& side, const Draw& draw) {
       const std::array<timespec, 2> times{{{1, 0}, {draw.choice % 2, 0}}};
       return said(::futimens(side.files.at(draw.slot).get(), times.data()));
     }},
    {"setxattr", 2, [](Side& side, const Draw& draw) {
       return said(::setxattr(side.at(draw.path).c_str(), "user.a", data_for(draw).data(), draw.length % 50,
                              draw.among<int>({0, XATTR_CREATE, XATTR_REPLACE})));
     }},
    {"getxattr", 3, [](Side& side, const Draw& draw) {
       std::string value(40, '\0');
       return digest(::getxattr(side.at(draw.path).c_str(), "user.a", value.data(), value.size()), value);
     }},
    {"removexattr", 1, [](Side& side, const Draw& draw) {
       return said(::removexattr(side.at(draw.path).c_str(), "user.a"));
     }},
    {"fcntl lock", 4, [](Side& side, const Draw& draw) {
       struct flock lock{draw.among<short>({F_RDLCK, F_WRLCK, F_UNLCK}), SEEK_SET, draw.offset % 8,
                         static_cast<off_t>(draw.length % 5)};
       return said(::fcntl(side.files.at(draw.slot).get(), F_SETLK, &lock));
     }},
    {"flock", 2, [](Side& side, const Draw& draw) {
       return said(::flock(side.files.at(draw.slot).get(), LOCK_NB | draw.among({LOCK_SH, LOCK_EX, LOCK_UN})));
     }},
});
// clang-format on

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  uint32_t below(uint32_t limit) { return static_cast<uint32_t>(random_() % limit); }

  const Call& call() {
    for (;;) {
      const Call& candidate = kCalls.at(below(kCalls.size()));
      if (below(14) < candidate.weight) return candidate;
    }
  }

  Draw draw() {
    return {path(),     path(), below(3), below(200'000), 1 + below(below(2) == 0 ? 100 : 70'000),
            below(1000)};
  }

 private:
  std::string path() {
    std::string path(1, static_cast<char>('a' + below(4)));
    while (below(3) == 0) path += {'/', static_cast<char>('a' + below(2))};
    return path;
  }

  std::mt19937_64 random_;
};

uint64_t setting(const char* name, uint64_t otherwise) {
  const std::string text = environment_variable(name);
  return text.empty() ? otherwise : std::stoull(text);
}

void unlock_tree(const std::string& directory) {
  ::chmod(directory.c_str(), 0700);
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    if (!entry.is_symlink() && entry.is_directory()) unlock_tree(entry.path());
  }
}

TEST_CASE_METHOD(InBuffer, "Random calls from all nodes give what they give on a local disk",
                 "[model]") {
  const uint64_t seed = setting("CISTERN_SEED", 1) + GENERATE(0U, 1U, 2U);
  Side buffer{directory};
  Side model{fmt::format("model{}", seed)};
  on(0, [&] { CHECK(::mkdir(model.root.c_str(), 0755) == 0); });
  Dice dice(seed);
  int differences = 0;
  int successes = 0;
  const uint64_t steps = setting("CISTERN_STEPS", 6000);
  for (uint64_t step = 0; step < steps;) {
    const auto actor = static_cast<int>(dice.below(kRanks));
    // Now and then a node goes on for long enough to be given leases again.
    for (uint32_t left = 1 + dice.below(dice.below(8) == 0 ? 100 : 4); left > 0; --left, ++step) {
      const Call& call = dice.call();
      const Draw draw = dice.draw();
      if (actor != my_rank()) continue;
      const std::string expected = call.make(model, draw);
      const std::string got = call.make(buffer, draw);
      if (std::isdigit(expected.front()) != 0) ++successes;
      if (got == expected || ++differences > 3) continue;
      FAIL_CHECK(
          fmt::format("seed {}, step {}, rank {}: {} of {}, {} or file {} at {} for {} (choice {}) "
                      "gave '{}', not '{}'",
                      seed, step, actor, call.name, draw.path, draw.other, draw.slot, draw.offset,
                      draw.length, draw.choice, got, expected));
    }
    barrier();
  }
  CHECK(std::cmp_greater(sum_over_ranks(successes), steps / 10));
  on(0, [&] {
    unlock_tree(buffer.root);
    unlock_tree(model.root);
  });
}

}  // namespace
}  // namespace cistern::posix
