#include "bbd/coordinator/leadership.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/directory.hpp"
#include "common/system/posix.hpp"

namespace cistern::coordinator {
namespace {

constexpr std::string_view kTermPrefix = "term-";
constexpr int kMaxRemovals = 100;

/// Asks the file server itself, which also makes an NFS client forget the names that it has cached
/// there.
Result<int64_t> time_of_change(const std::string& directory) {
  struct statx found{};
  if (::statx(AT_FDCWD, directory.c_str(), AT_STATX_FORCE_SYNC, STATX_MTIME, &found) != 0)
    return fail(errno).within(quote(directory));
  return to_nanoseconds({found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec});
}

/// Tries many times, since the term's coordinator may still be writing there.
Status remove_term(const std::string& path) {
  Status removed = remove_all(path);
  for (int tries = 1; !removed && tries < kMaxRemovals; ++tries) removed = remove_all(path);
  return removed;
}

}  // namespace

Result<bool> Leadership::try_to_lead(Instant now, Duration timeout) {
  TRY(make_directories(directory_));
  TRY_LET(terms, list_terms());
  if (terms.empty()) return begin_term(1);
  const uint32_t last = terms.back();
  const auto changed = time_of_change(path_of(last));
  if (changed.code() == ENOENT || changed.code() == ESTALE) return false;
  TRY(changed);
  if (const std::pair seen(last, *changed); std::exchange(seen_, seen) != seen) seen_since_ = now;
  const auto owner = read_file(join_path(path_of(last), "host"), kKiB);
  if (now - seen_since_ < timeout && !(owner && *owner == host_)) return false;
  return begin_term(last + 1);
}

Result<bool> Leadership::begin_term(uint32_t term) {
  if (::mkdir(path_of(term).c_str(), 0700) != 0) {
    if (errno == EEXIST) return false;
    return fail(errno).within("cannot make " + quote(path_of(term)));
  }
  TRY_LET(terms, list_terms());
  // This process may have been held up while that term came and went.
  if (terms.empty() || terms.back() != term) {
    TRY(remove_term(path_of(term)));
    return false;
  }
  for (const uint32_t older : std::span(terms).first(terms.size() - 1))
    TRY(remove_term(path_of(older)));
  term_ = term;
  TRY(replace_file(join_path(scratch(), "host"), bytes_of(host_), Durability::kSynced));
  for (const std::string& name : names_in(directory_))
    std::ignore = time_of_change(join_path(directory_, name));
  return true;
}

Status Leadership::renew() const {
  const std::string beat = join_path(scratch(), "heartbeat");
  if ((::mkdir(beat.c_str(), 0700) == 0 || errno == EEXIST) && ::rmdir(beat.c_str()) == 0)
    return kDone;
  if (errno == ENOENT || errno == ESTALE) return fail(ESTALE, "another coordinator has taken over");
  return fail(errno).within("cannot write in " + quote(scratch()));
}

std::string Leadership::path_of(uint32_t term) const {
  return join_path(directory_, fmt::format("{}{}", kTermPrefix, term));
}

/// Returns the terms in rising order.
Result<std::vector<uint32_t>> Leadership::list_terms() const {
  TRY(time_of_change(directory_));
  TRY_LET(names, list_directory(directory_));
  std::vector<uint32_t> terms;
  for (const std::string& name : names) {
    if (!name.starts_with(kTermPrefix)) continue;
    if (const auto term = parse_count(name.substr(kTermPrefix.size()))) terms.push_back(*term);
  }
  std::ranges::sort(terms);
  return terms;
}

}  // namespace cistern::coordinator
