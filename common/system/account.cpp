#include "common/system/account.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern {
namespace {

template <class Lookup, class Key>
Result<Account> look_up(Lookup lookup, Key key, const std::string& label) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> storage(64 * kKiB);
  lookup(key, &entry, storage.data(), storage.size(), &found);
  if (found == nullptr) return fail(ENOENT, "this machine knows no user {}", label);
  return Account{entry.pw_uid, entry.pw_name, entry.pw_dir, entry.pw_gid};
}

}  // namespace

Result<Account> find_account(uid_t uid) { return look_up(::getpwuid_r, uid, std::to_string(uid)); }

Result<Account> find_account(const std::string& name) {
  return look_up(::getpwnam_r, name.c_str(), quote(name));
}

std::vector<gid_t> groups_of(const Account& account, gid_t primary) {
  std::vector<gid_t> groups(1);
  int count = 1;
  while (::getgrouplist(account.name.c_str(), primary, groups.data(), &count) < 0) {
    groups.resize(static_cast<size_t>(count));
  }
  groups.resize(static_cast<size_t>(count));
  return groups;
}

Result<std::vector<gid_t>> groups_or_own(const std::vector<gid_t>& known, uid_t uid,
                                         gid_t primary) {
  if (!known.empty()) return known;
  TRY_LET(account, find_account(uid));
  return groups_of(account, primary);
}

Status become_user(uid_t uid, gid_t gid, std::span<const gid_t> groups) {
  if (::geteuid() == 0 && (::setgroups(groups.size(), groups.data()) != 0 || ::setgid(gid) != 0 ||
                           ::setuid(uid) != 0)) {
    return fail_errno("cannot become user {}", uid);
  }
  ::prctl(PR_SET_DUMPABLE, 0);
  return kDone;
}

}  // namespace cistern
