// Users, as the system's databases know them.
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

Result<Account> find_account(uid_t uid);
Result<Account> find_account(const std::string& name);

/// `primary`, and every group that lists the user.
std::vector<gid_t> groups_of(const Account& account, gid_t primary);

/// `known` if there are any, and otherwise those that this machine has for the user.
Result<std::vector<gid_t>> groups_or_own(const std::vector<gid_t>& known, uid_t uid, gid_t primary);

/// Makes a process of root's that user's for good. Any other process stays as it is. Either way,
/// the user's other processes cannot reach into this one.
Status become_user(uid_t uid, gid_t gid, std::span<const gid_t> groups);

}  // namespace cistern
