// Copies one transfer's symbolic and hard links as links.
//
// A file with several hard links is copied once, under the first of its names that the transfer
// finds. Its other names are queued, and are linked to that copy once it has finished.
#pragma once

#include <unordered_map>

#include "stage/copy/dispatcher.hpp"

namespace cistern::stage {

/// Each transfer has one. The constructor's arguments must outlive it.
class Linker {
 public:
  Linker(const Context& context, const CopyOptions& options, Dispatcher& dispatcher,
         Problems& problems)
      : clock_(context.clock),
        trees_(context.trees),
        options_(options),
        dispatcher_(dispatcher),
        problems_(problems) {}

  /// Makes a symbolic link to `target` (see link_targets.hpp) at `copy.destination`. The link is
  /// left out, with a warning, if it would replace data or a newer link, or on storage without
  /// links.
  Async<> store_symlink(const Copy& copy, const std::string& target);

  /// If the same file has been seen under another name, queues this name to become a hard link to
  /// that one, and returns true. Otherwise returns false, and later names will link to it.
  bool queue_if_linked(const Copy& copy);
  /// The number of queued links.
  [[nodiscard]] size_t queued() const { return queued_.size(); }
  /// Makes the queued links. Call it after Dispatcher::flush, so that their first names exist. A
  /// name that cannot be linked is sent to the dispatcher, to be copied as a separate file.
  Task<> make_queued_links();

 private:
  /// Where a file's first name was copied to, and how many of its other names are yet to be seen.
  struct FirstName {
    Location destination;
    uint32_t names_to_come = 0;
  };

  Task<bool> wants_symlink(const Copy& copy, const std::string& target);

  const Clock& clock_;
  const Trees& trees_;
  const CopyOptions& options_;
  Dispatcher& dispatcher_;
  Problems& problems_;
  /// The key is Info::identity.
  std::unordered_map<uint64_t, FirstName> first_names_;
  bool overflowed_ = false;
  /// The queued links, each with the destination of its file's first name.
  std::vector<std::pair<Copy, Location>> queued_;
};

}  // namespace cistern::stage
