// Looks users and their groups up in the system's databases, and drops root's privileges.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern {

struct Account {
  uid_t uid = 0;
  std::string name;
  std::string home;
  gid_t gid = 0;
};

/// Looks a user up by id or by name. ENOENT if this machine does not know the user.
Result<Account> find_account(uid_t uid);
Result<Account> find_account(const std::string& name);

/// Returns `primary`, and every group that lists the user.
std::vector<gid_t> groups_of(const Account& account, gid_t primary);

/// Returns `known` unless it is empty, and otherwise the groups that this machine has for the user.
Result<std::vector<gid_t>> groups_or_own(const std::vector<gid_t>& known, uid_t uid, gid_t primary);

/// If this process is root, switches it to that user for good. Any other process keeps its
/// identity. Either way it becomes non-dumpable, so that the user's other processes cannot trace
/// it.
Status become_user(uid_t uid, gid_t gid, std::span<const gid_t> groups);

}  // namespace cistern
